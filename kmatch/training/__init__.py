"""The alternating update, and the loop around it."""

from kmatch.evaluation.tasks import Classification, Ranking, Regression
from kmatch.training.model import RegularizedMatcher

__all__ = ["Classification", "Ranking", "Regression", "RegularizedMatcher"]
