"""The check that an FAQ's entries are not the texts that a model was trained to take as queries."""

from kmatch.errors import UserError
from kmatch.inference.checksums import checksums
from kmatch.inference.model import Model

# The sides look swapped if this share of the candidates were queries in training, and that is
# this many times as many as were candidates.
_SWAPPED_SHARE, _SWAPPED_RATIO = 0.1, 3


def require_not_swapped(model: Model, candidates: list[str]) -> None:
    """Refuses candidates that were mostly `text_a` in training, unless the order cannot matter."""
    if model.symmetric:
        return
    sides, found = model.source.side_checksums(), checksums(candidates)
    in_a, in_b = (len(found.intersection(sides.get(side, ()))) for side in ("text_a", "text_b"))
    if in_a >= max(_SWAPPED_SHARE * len(found), _SWAPPED_RATIO * in_b, 2):
        text_a, text_b = model.metadata["columns"].values()
        raise UserError(
            f"The sides look swapped: of the candidates, {in_a:,} were queries in training "
            f"(text_a, {text_a!r}) and {in_b:,} were candidates (text_b, {text_b!r}). Choose "
            f"another `candidate_column`, train again with `text_a_column={text_b}` "
            f"`text_b_column={text_a}`, or pass `allow_swapped=True`."
        )
