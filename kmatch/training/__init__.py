"""The alternating update, and the loop around it."""

from kmatch.evaluation.tasks import Classification, Ranking, Regression
from kmatch.training.losses import MatchingLoss
from kmatch.training.model import RegularizedMatcher

__all__ = ["Classification", "MatchingLoss", "Ranking", "Regression", "RegularizedMatcher"]
