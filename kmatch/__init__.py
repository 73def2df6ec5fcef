"""Train text-pair matchers in Keras and serve them on raw strings."""

import importlib
from typing import TYPE_CHECKING, Any

from kmatch.errors import UserError

if TYPE_CHECKING:
    from kmatch.api import dedupe, evaluate, export, faq, link, load, train

__all__ = ["UserError", "dedupe", "evaluate", "export", "faq", "link", "load", "train"]


def __getattr__(name: str) -> Any:
    """Imports the API on its first use, so that importing `kmatch.layers` loads no pipeline."""
    if name in __all__:
        return getattr(importlib.import_module("kmatch.api"), name)
    raise AttributeError(f"module 'kmatch' has no attribute {name!r}")
