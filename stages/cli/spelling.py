"""Spells the settings that the library's messages name as command-line flags."""

import dataclasses
import re

from kmatch.errors import SETTING
from kmatch.settings import experiments, run, serve, stages  # noqa: F401
from kmatch.settings.options import Options


def as_flags(message: str) -> str:
    """Turns `seed=1` into --seed=1. Any other text in backticks stays as it is."""

    def as_flag(setting: re.Match[str]) -> str:
        name, value = setting.groups()
        if name not in _setting_names(Options):
            return setting[0]
        switches = {None: f"--{name}", "True": f"--{name}", "False": f"--no{name}"}
        return switches.get(value, f"--{name}={value}")

    return SETTING.sub(as_flag, message)


def _setting_names(group: type[Options]) -> frozenset[str]:
    """Returns the names of the settings in `group` and in every class that extends it."""
    own = frozenset(field.name for field in dataclasses.fields(group))
    return own.union(*map(_setting_names, group.__subclasses__()))
