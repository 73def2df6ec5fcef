"""Whether a set of labelled pairs can tell a good model from a bad one."""

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError


def why_unmeasurable(task: str, pairs: Pairs) -> str | None:
    """Why metrics on `pairs` would say nothing about a model, or None if they would."""
    if task != "ranking":
        return None if np.ptp(pairs.labels) else "all its pairs have the same label"
    is_right = pairs.labels > 0
    if np.isin(pairs.groups[is_right], pairs.groups[~is_right]).any():
        return None
    return "none of its queries has both a right and a wrong answer"


def require_measurable(task: str, pairs: Pairs, name: str, remedy: str = "") -> None:
    """Raises a `UserError` about the pairs called `name`, unless they can be measured on."""
    if reason := why_unmeasurable(task, pairs):
        remedy = remedy or "Use a file with both pairs that match and pairs that do not."
        raise UserError(f"{name} cannot tell a good model from a bad one: {reason}. {remedy}")
