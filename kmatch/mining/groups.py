"""Mines the negatives of one split, for both the mine stage and ingestion."""

import collections

import numpy as np

from kmatch.errors import UserError
from kmatch.mining.negatives import Group, Miner, Recipe
from kmatch.mining.splits import Splits
from kmatch.mining.texts import Texts
from kmatch.progress import with_progress
from kmatch.settings.search import DEFAULT_MARGIN, MineSettings
from kmatch.storage.run import SPLITS


def mine_split(
    split: str,
    splits: Splits,
    texts: Texts,
    settings: MineSettings,
    vectors: np.ndarray | None,
) -> tuple[list[Group], collections.Counter[str]]:
    """Returns a group for each question, and how many candidates each rule passed over.

    Candidates come from the split and those before it, so train holds nothing of dev or test.
    """
    margin = DEFAULT_MARGIN if settings.margin is None else settings.margin
    recipe = Recipe(settings.negatives, settings.random_negatives, settings.seed, margin)
    if split != "train":
        # A margin would remove exactly the candidates that the model gets wrong, and flatter it.
        recipe = Recipe(settings.eval_negatives, 0, settings.seed)
    visible = [splits[name] for name in SPLITS[: SPLITS.index(split) + 1] if name in splits]
    miner = Miner(texts, np.concatenate(visible), recipe, vectors)
    total = len(np.unique(splits[split][:, 0]))
    found = miner.groups(splits[split])
    groups = list(with_progress(found, split, "questions", total))

    bare = sum(not (group.hard or group.random) for group in groups)
    if bare > total / 2:
        or_margin = "" if vectors is None else " or lower `margin`"
        raise UserError(
            f"{bare:,} of the {total:,} questions in {split} have no negative. Add pairs with "
            f"other answers, or raise `near_copy`{or_margin} in the mine stage."
        )
    return groups, miner.passed_over
