"""A dataclass field that carries its own help and limits."""

import dataclasses
import math
import operator
import typing
from collections.abc import Callable, Collection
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
    **bounds: float,
) -> Any:
    """Declares a setting. `bounds` are any of `at_least`, `above`, `at_most` and `below`.

    `before` is the value that gives what kmatch did before it had this setting, if the default
    does not. Runs that are older than the setting count as having that value.
    """
    before = default if before is dataclasses.MISSING else before
    metadata = {"help": help, "choices": choices, "bounds": bounds, "before": before}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """A group of settings, each named as its flag."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None and (rule := _broken_rule(value, field)):
                raise UserError(f"`{field.name}` must be {rule}. Received: {value!r}.")


def value_type(field: dataclasses.Field) -> type:
    """`int` for `int` or `int | None`, and `tuple` for a setting that can be repeated."""
    if typing.get_origin(field.type) is tuple:
        return tuple
    return typing.cast(type, next(iter(typing.get_args(field.type)), field.type))


def _broken_rule(value: Any, field: dataclasses.Field) -> str | None:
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
