"""The training loop, its losses and its checkpoints."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kmatch.tasks import Classification, Ranking, Regression
    from kmatch.training.losses import MatchingLoss
    from kmatch.training.model import RegularizedMatcher

__all__ = ["Classification", "MatchingLoss", "Ranking", "Regression", "RegularizedMatcher"]
_MODULES = {"MatchingLoss": "kmatch.training.losses", "RegularizedMatcher": "kmatch.training.model"}


def __getattr__(name: str) -> Any:
    """Imports Keras on first use, so that a command's flags are checked without waiting for it."""
    if name in __all__:
        return getattr(importlib.import_module(_MODULES.get(name, "kmatch.tasks")), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
