"""The networks that score a pair. Each gives logits and one feature vector a side."""

from kmatch.matchers.matcher import Matcher
from kmatch.matchers.re2 import RE2

BY_NAME: dict[str, type[Matcher]] = {
    "re2": RE2,
}

__all__ = ["BY_NAME", "RE2", "Matcher"]
