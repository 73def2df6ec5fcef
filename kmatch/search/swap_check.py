"""Telling that candidates are the texts that a model was trained to take as queries."""

import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.formats.cells import folded
from kmatch.inference import sources
from kmatch.storage import artifacts, exports
from kmatch.storage.run import Run

if TYPE_CHECKING:
    from kmatch.inference.model import Model

_SAMPLE_PAIRS = 2000
_CHECKSUM_BITS = 20  # An export carries them, so too few to tell what a text was.
_TELLING_SHARE, _TELLING_RATIO = 0.1, 3


def checksums(run: Run) -> dict[str, list[int]]:
    """Of each side of an even sample of train. An FAQ's entries recur, so it has most of them."""
    train = Pairs.open(run.pairs_of("train"))
    sample = map(train.texts, range(0, len(train), len(train) // _SAMPLE_PAIRS + 1))
    text_a, text_b = zip(*sample, strict=True)
    return {"text_a": sorted(_checksums(text_a)), "text_b": sorted(_checksums(text_b))}


def require_not_swapped(model: "Model", candidates: list[str]) -> None:
    source = model.source
    if model.symmetric or isinstance(source, sources.Pretrained):
        return
    if isinstance(source, Run):
        sides = checksums(source)
    else:
        sides = artifacts.read_optional_json(source / exports.SIDES)
    found = _checksums(candidates)
    in_a, in_b = (len(found.intersection(sides.get(side, ()))) for side in ("text_a", "text_b"))
    if in_a >= max(_TELLING_SHARE * len(found), _TELLING_RATIO * in_b, 2):
        text_a, text_b = model.metadata["columns"].values()
        raise UserError(
            f"The sides look swapped: of the candidates, {in_a:,} were queries in training "
            f"(text_a, {text_a!r}) and {in_b:,} were candidates (text_b, {text_b!r}). Choose "
            f"another `candidate_column`, train again with `text_a_column={text_b}` "
            f"`text_b_column={text_a}`, or pass `allow_swapped=True`."
        )


def _checksums(texts: Iterable[str]) -> set[int]:
    return {zlib.crc32(folded(text).encode(errors="ignore")) % 2**_CHECKSUM_BITS for text in texts}
