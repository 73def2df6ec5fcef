"""Parses a command line, in which each field of a stage's settings is a flag."""

import dataclasses
import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

import kmatch
from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.settings.options import Options, fields_of, value_type

_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_multi_string,
}


@dataclasses.dataclass(frozen=True)
class Arguments:
    """What a command line said, with each flag's value by its name."""

    values: dict[str, Any]  # Every flag that was given, in a flagfile or not.
    typed: dict[str, Any]  # Those given on the command line itself.
    config: str | None  # The last flagfile's name.
    repeated: dict[str, tuple[str, ...]]  # The typed values of flags that can be repeated.


def parse(argv: Sequence[str], groups: Sequence[type[Options]]) -> Arguments:
    """Parses `argv`, keeping what was typed apart from what its flagfiles add."""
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
    for name, field in fields_of(groups).items():
        if field.metadata["columns"] and name in values:
            given = own.get(name, values[name])  # Typed columns replace those of a flagfile.
            values[name] = given[0] if len(given) == 1 else records.as_flag(given)
            own |= {name: values[name]} if name in own else {}
    repeated = {name: value for name, value in own.items() if isinstance(value, tuple)}
    return Arguments(values, {name: values[name] for name in own}, config, repeated)


def find_config(name: str) -> Path:
    """Returns the user's flagfile at `name`, or else the shipped config that it names."""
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
    fields = fields_of(groups)
    for name, field in fields.items():
        kind = tuple if field.metadata["columns"] else value_type(field)
        _DEFINERS[kind](name, None, name, flag_values=defined)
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
