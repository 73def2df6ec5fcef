"""Writes a stage's --help: its examples, the flags that they use, and then the rest by subject."""

import dataclasses
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from kmatch.settings import data, search, training
from kmatch.settings.matchers import MatcherSettings
from kmatch.settings.options import Options, fields_of
from kmatch.settings.regularizers import RegularizerSettings
from stages.cli.spelling import as_flags

_COMMON, _OWN = "Most used flags", "More flags"
_SUBJECTS: dict[type[Options], str] = {
    data.DataSettings: "Data",
    search.FAQSettings: "Candidates",
    search.AnsweringSettings: "Candidates",
    search.SearchSettings: "Candidates",
    search.JudgingSettings: "FAQs and qrels",
    search.UnpairedSettings: "FAQs and qrels",
    search.ShortlistSettings: "Shortlist",
    training.TrainingSettings: "Training",
    training.LossSettings: "Losses, teachers and earlier runs",
    MatcherSettings: "Matchers",
    RegularizerSettings: "Regularizers",
    training.DeviceSettings: "Devices",
    data.FileSettings: "Columns",
    data.TableSettings: "Reading files",
}
_FLAGFILE = "A file of flags, or a shipped config's name, such as re2_wd. Later flags override it."


def usage(description: str, groups: Sequence[type[Options]]) -> str:
    """`description` is the stage's docstring. The flags that it mentions are the most used."""
    common = list(dict.fromkeys(re.findall(r"--(\w+)", description)))
    entries = {"flagfile": (_OWN, _entry("flagfile", _FLAGFILE))}
    for name, field in fields_of(groups).items():
        flag = "=".join(filter(None, [name, "|".join(field.metadata["choices"])]))
        note = "[required]" if field.metadata["required"] else _defaults(name, groups)
        entry = _entry(flag, f"{as_flags(field.metadata['help'])} {note}")
        entries[name] = (_subject(name, groups), entry)

    sections: dict[str, list[str]] = {title: [] for title in (_COMMON, _OWN, *_SUBJECTS.values())}
    sections[_COMMON] = [entries.pop(name)[1] for name in common if name in entries]
    for subject, entry in entries.values():
        sections[subject].append(entry)
    listed = ("\n".join([f"{title}:", *flags]) for title, flags in sections.items() if flags)
    return "\n\n".join([description.strip(), *listed])


def _entry(flag: str, text: str) -> str:
    return f"  --{flag}\n{textwrap.indent(textwrap.fill(text, 90), ' ' * 6)}"


def _subject(name: str, groups: Sequence[type[Options]]) -> str:
    """Returns the heading for the class that declares the setting `name`."""
    owner = next(cls for group in groups for cls in group.__mro__ if name in vars(cls))
    for family in (MatcherSettings, RegularizerSettings):
        owner = family if issubclass(owner, family) else owner
    return _SUBJECTS.get(owner, _OWN)


def _defaults(name: str, groups: Sequence[type[Options]]) -> str:
    """Returns a note such as "[default 20; for sbert, bert: default 4]"."""
    users: dict[Any, list[str]] = {}  # The matchers or regularizers that have each default.
    for group in groups:
        defaults = {field.name: field.default for field in dataclasses.fields(group)}
        defaults |= getattr(group, "training_defaults", {})
        if name in defaults:
            users.setdefault(defaults[name], []).append(getattr(group, "name", ""))
    parts = []
    for default, names in users.items():
        shown = "" if default in (None, ()) or default is False else f"default {default}"
        whose = f"for {', '.join(names)}" if all(names) else ""
        parts.append(": ".join(filter(None, [whose, shown])))
    return f"[{'; '.join(filter(None, parts))}]" if any(parts) else ""
