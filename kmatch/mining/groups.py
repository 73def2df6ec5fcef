"""Mining one split: choosing the recipe and the candidates, then reporting what was found."""

import numpy as np

from kmatch.errors import UserError
from kmatch.mining.negatives import Group, Miner, Recipe
from kmatch.mining.splits import Splits
from kmatch.mining.summary import list_reasons, log_line
from kmatch.mining.texts import Texts
from kmatch.progress import with_progress
from kmatch.settings.search import DEFAULT_MARGIN, MineSettings


def mine_split(
    split: str,
    splits: Splits,
    texts: Texts,
    settings: MineSettings,
    vectors: np.ndarray | None,
) -> list[Group]:
    """A split sees itself and the splits before it: train sees nothing of dev or test."""
    margin = DEFAULT_MARGIN if settings.margin is None else settings.margin
    recipe = Recipe(settings.negatives, settings.random_negatives, settings.seed, margin)
    if split != "train":
        # A margin would remove exactly the candidates that the model gets wrong, and flatter it.
        recipe = Recipe(settings.eval_negatives, 0, settings.seed)
    visible = list(splits.values())[: list(splits).index(split) + 1]
    miner = Miner(texts, np.concatenate(visible), recipe, vectors)
    total = len(np.unique(splits[split][:, 0]))
    found = miner.groups(splits[split])
    groups = list(with_progress(found, split, "questions", total))

    hard, random = sum(len(g.hard) for g in groups), sum(len(g.random) for g in groups)
    log_line(
        split.capitalize(),
        f"{total:,} questions, {len(splits[split]):,} right answers, {hard:,} hard and {random:,} "
        f"random negatives{list_reasons('passed over', miner.passed_over)}",
    )
    bare = sum(not (group.hard or group.random) for group in groups)
    if bare > total / 2:
        or_margin = "" if vectors is None else " or lower `margin`"
        raise UserError(
            f"{bare:,} of the {total:,} questions in {split} have no negative. Add pairs with "
            f"other answers, or raise `near_copy{or_margin}`."
        )
    if bare:
        log_line("Warning", f"{bare:,} of the questions in {split} have no negative.")
    return groups
