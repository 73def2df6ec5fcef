"""How a setting is declared: as a dataclass field that carries its own help and limits."""

import dataclasses
import math
import operator
import typing
from collections.abc import Callable, Collection, Iterable
from typing import Any

from kmatch.errors import UserError

_BOUNDS: dict[str, Callable[[Any, Any], bool]] = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}


def option(
    default: Any,
    help: str,
    choices: Collection[str] = (),
    before: Any = dataclasses.MISSING,
    required: bool = False,
    columns: bool = False,
    **bounds: float,
) -> Any:
    """Declares a setting, which is both a flag and a Python keyword.

    Args:
        default: The value when none is given.
        help: A sentence or two for --help.
        choices: The values that are allowed, if only a few are.
        before: The value that gives what kmatch did before it had this setting, if the default
            does not. A run that is older than the setting counts as having this value.
        required: Whether an empty value is refused.
        columns: Whether it may name several columns, with commas or by being repeated.
        **bounds: Any of `at_least`, `above`, `at_most` and `below`.
    """
    before = default if before is dataclasses.MISSING else before
    metadata = {"help": help, "choices": choices, "before": before, "required": required}
    metadata |= {"columns": columns, "bounds": bounds}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """A set of related settings, which checks its values when it is made."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None and (rule := _broken_rule(value, field)):
                raise UserError(f"`{field.name}` must be {rule}. Received: {value!r}.")
            if field.metadata["required"] and not (value and all(value)):
                raise UserError(f"`{field.name}` is required. {field.metadata['help']}")

    def is_changed(self, name: str) -> bool:
        """Whether the setting has another value than its default."""
        return getattr(self, name) != getattr(type(self), name)

    def require_not_both(self, first: str, second: str) -> None:
        if self.is_changed(first) and self.is_changed(second):
            values = {name: getattr(self, name) for name in (first, second)}
            a, b = (f"{name}={v}" if isinstance(v, bool) else name for name, v in values.items())
            raise UserError(f"Pass either `{a}` or `{b}`, not both.")


def fields_of(groups: Iterable[type[Options]]) -> dict[str, dataclasses.Field]:
    """Returns the settings of all these classes, by name."""
    return {field.name: field for group in groups for field in dataclasses.fields(group)}


def value_type(field: dataclasses.Field) -> type:
    """Returns `int` for `int` or `int | None`, and `tuple` for a setting that can be repeated."""
    if typing.get_origin(field.type) is tuple:
        return tuple
    return typing.cast(type, next(iter(typing.get_args(field.type)), field.type))


def _broken_rule(value: Any, field: dataclasses.Field) -> str | None:
    """Returns what the value must be and is not, such as "at least 1", or None if it is valid."""
    kind = value_type(field)
    if not isinstance(value, (int, float) if kind is float else kind):
        return f"of type {kind.__name__}"
    choices = field.metadata["choices"]
    if choices and value not in choices:
        return f"one of {', '.join(choices)}"
    if isinstance(value, float) and not math.isfinite(value):
        return "a finite number"
    for name, bound in field.metadata["bounds"].items():
        if not _BOUNDS[name](value, bound):
            return f"{name.replace('_', ' ')} {bound}"
    return None
