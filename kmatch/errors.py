"""The one exception that users are meant to see, and how its message names a setting.

The library writes a setting in backticks, as in "Pass another `run_dir`, or `header=yes`". Python
shows that as a keyword, `header='yes'`, and the command line as a flag, --header=yes.
"""

import contextlib
import importlib.util
import re
from collections.abc import Iterator

SETTING = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")
_LITERAL = re.compile(r"True|False|None|[-+]?[\d.]+(e[-+]?\d+)?|'.*'|\".*\"")

_NEEDS_TENSORFLOW = "This needs TensorFlow, which is not installed here. Use a full install"
_WITH_JAX = (
    " Without it, KERAS_BACKEND=jax trains and evaluates a `run_dir` that was ingested elsewhere "
    "with the same model flags."
)
_TENSORFLOW = ("tensorflow", "keras", "huggingface_hub", "kagglehub")
# What to do about each other package that one of the smaller installs leaves out.
_REMEDIES = {
    "jax": "This needs JAX, which is not installed here. Install kmatch with its `jax` extra.",
    "matplotlib": "A report needs Matplotlib, which is not installed here. Use a full install.",
    "pyarrow": "Parquet needs pyarrow, which is not installed here. Install it, or use CSV.",
}


class UserError(ValueError):
    """A mistake in a setting, a file or a folder. The message says where, and how to fix it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message  # As written, for the command line to spell in its own way.

    def __str__(self) -> str:
        return SETTING.sub(_as_keyword, self.message)


@contextlib.contextmanager
def explaining_missing_packages(instead: str | None = None) -> Iterator[None]:
    """Turns the failed import of a package that this install leaves out into a `UserError`.

    `instead` says what else the user can do, if TensorFlow is missing.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package in _TENSORFLOW:
            ending = f", or {instead}." if instead else "."
            has_jax = not instead and bool(importlib.util.find_spec("jax"))
            raise UserError(_NEEDS_TENSORFLOW + ending + _WITH_JAX * has_jax) from None
        if not (remedy := _REMEDIES.get(package)):
            raise
        raise UserError(remedy) from None


def _as_keyword(setting: re.Match[str]) -> str:
    name, value = setting.groups()
    return setting[0] if value is None or _LITERAL.fullmatch(value) else f"`{name}={value!r}`"
