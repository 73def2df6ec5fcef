"""Turning settings into flags, and a command line into values."""

import dataclasses
import difflib
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

import kmatch
from kmatch.errors import UserError
from kmatch.settings.options import Options, value_type
from stages.spelling import as_flags

_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_multi_string,
}


@dataclasses.dataclass(frozen=True)
class Arguments:
    values: dict[str, Any]  # Every flag that was given, in a flagfile or not.
    typed: dict[str, Any]  # Those given on the command line itself.
    config: str | None  # The last flagfile's name.
    repeated: dict[str, tuple[str, ...]]  # Of a flag that can be repeated, the typed values alone.


def parse(argv: Sequence[str], groups: Sequence[type[Options]]) -> Arguments:
    expanded, typed, config = [], [], None
    words = iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in ("--flagfile", "-flagfile"):
            path = find_config(value if equals else next(words, ""))
            expanded.append(f"--flagfile={path}")
            config = path.stem
        else:
            expanded.append(word)
            typed.append(word)
    values, own = _parse(expanded, groups), _parse(typed, groups)
    repeated = {name: value for name, value in own.items() if isinstance(value, tuple)}
    return Arguments(values, {name: values[name] for name in own}, config, repeated)


def find_config(name: str) -> Path:
    """A flagfile of the user's, or else a shipped one: `re2_wd` or `configs/re2_wd.flags`."""
    if Path(name).expanduser().is_file():
        return Path(name).expanduser()
    package = Path(kmatch.__file__).parent
    # In a wheel the configs are inside the package; in a checkout, beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    shipped = {
        path.relative_to(folder).with_suffix("").as_posix(): path
        for path in sorted(folder.rglob("*.flags"))
    }
    short_name = name.removeprefix("configs/").removesuffix(".flags")
    if short_name not in shipped:
        raise UserError(
            f"--flagfile={name} is neither a file nor a shipped config. "
            f"{_did_you_mean(short_name, list(shipped)) or f'They are in {folder}.'}"
        )
    return shipped[short_name]


def _parse(argv: Sequence[str], groups: Sequence[type[Options]]) -> dict[str, Any]:
    defined = flags.FlagValues()
    fields = _fields(groups)
    for name, field in fields.items():
        _DEFINERS[value_type(field)](name, None, name, flag_values=defined)
    try:
        _, *strays = defined(["kmatch", *argv])
    except flags.UnrecognizedFlagError as error:
        hint = _did_you_mean(f"--{error.flagname}", [f"--{name}" for name in fields])
        raise UserError(f"There is no flag --{error.flagname}. {hint or 'See --help.'}") from None
    except (flags.Error, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read the flags: {error}. See --help.") from None
    if strays:
        raise UserError(
            f"Unexpected argument {strays[0]!r}. Write flags as --name=value, and quote a glob."
        )
    given = {name: defined[name].value for name in fields if defined[name].present}
    return {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}


def _did_you_mean(word: str, known: list[str]) -> str | None:
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}?" if close else None


def _fields(groups: Sequence[type[Options]]) -> dict[str, dataclasses.Field]:
    return {field.name: field for group in groups for field in dataclasses.fields(group)}


def usage(description: str, groups: Sequence[type[Options]]) -> str:
    lines = [description.strip(), "", "  --flagfile", "      A file of flags, or a config's name."]
    for name, field in _fields(groups).items():
        choices = "|".join(field.metadata["choices"])
        text = f"{as_flags(field.metadata['help'])} {_defaults(name, groups)}"
        lines += [
            f"  --{name}={choices}".rstrip("="),
            textwrap.indent(textwrap.fill(text), " " * 6),
        ]
    return "\n".join(lines)


def _defaults(name: str, groups: Sequence[type[Options]]) -> str:
    """Such as "Default: 20; for sbert, bert: 4." """
    owners: dict[Any, list[str]] = {}
    for group in groups:
        defaults = {field.name: field.default for field in dataclasses.fields(group)}
        defaults |= getattr(group, "training_defaults", {})
        if name in defaults:
            owners.setdefault(defaults[name], []).append(getattr(group, "name", ""))
    parts = []
    for default, names in owners.items():
        shown = "" if default in (None, ()) or default is False else f"default {default}"
        users = f"for {', '.join(names)}" if all(names) else ""
        parts.append(": ".join(filter(None, [users, shown])))
    return f"[{'; '.join(filter(None, parts))}]" if any(parts) else ""
