"""The one exception that users are meant to see, and how its message names a setting.

The library writes a setting in backticks, as in "Pass another `run_dir`, or `header=yes`". Python
shows that as a keyword, `header='yes'`, and the command line as a flag, --header=yes.
"""

import re

SETTING = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")
_LITERAL = re.compile(r"True|False|None|[-+]?[\d.]+(e[-+]?\d+)?|'.*'|\".*\"")


class UserError(ValueError):
    """A mistake in a setting, a file or a folder. The message says where, and how to fix it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message  # As written, for the command line to spell in its own way.

    def __str__(self) -> str:
        return SETTING.sub(_as_keyword, self.message)


def _as_keyword(setting: re.Match[str]) -> str:
    name, value = setting.groups()
    return setting[0] if value is None or _LITERAL.fullmatch(value) else f"`{name}={value!r}`"
