"""Narrows a teacher to a budget, by cutting wherever the least is lost for the work saved."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from kmatch.backbones.family import Json
from kmatch.backbones.narrowed import Half, halves
from kmatch.data.tokens import Tokens
from kmatch.matchers.saving import config_of, load_matcher, save_arrays
from kmatch.matchers.transformer_matcher import TransformerMatcher
from kmatch.training.narrowing.elimination import Cut, Reader
from kmatch.training.narrowing.sensitivity import measure

_STEP = 32  # Units go in multiples of this, which suit the kernels of matrix products.
_FIRST_ONLY = 1 / 8  # The price of a weight that only the first token meets: it must still be read.

log = logging.getLogger(__name__)


def write_narrowed(
    teacher: Path, tokens: Tokens, size: float, layers: Sequence[int] | None, path: Path
) -> None:
    """Writes a checkpoint of the teacher with fewer heads and units.

    Args:
        teacher: The checkpoint of a transformer.
        tokens: Pairs like those that the student will score.
        size: The work that scoring may take, as a number of whole blocks.
        layers: The only blocks that the student will keep, if it will not keep all.
        path: The file to write.
    """
    matcher = cast(TransformerMatcher, load_matcher(teacher, "float32"))
    config, weights = config_of(matcher), {n: v.numpy() for n, v in matcher.named_weights().items()}
    encoder = config["encoder"]
    parts = list(halves(encoder))
    readers = [
        Reader(weights[f"{half.reader}/kernel"], f"{half.reader}/bias" in weights, sensitivity)
        for half, sensitivity in zip(parts, measure(matcher, tokens), strict=True)
    ]
    prices = _prices(parts, layers or range(encoder["num_layers"]), matcher.pooling == "cls")
    kept = _within(size, parts, readers, prices)

    for half, reader, groups in zip(parts, readers, kept, strict=True):
        units = half.units(groups)
        columns = half.columns(units, len(reader.kernel))
        for name in weights.keys() & {f"{half.feeder}/kernel", f"{half.feeder}/bias"}:
            weights[name] = weights[name][..., columns]
        kernel, shift = reader.refitted(units)
        weights[f"{half.reader}/kernel"] = kernel.astype("float32")
        if reader.has_bias:
            weights[f"{half.reader}/bias"] = weights[f"{half.reader}/bias"] + shift.astype("f4")
    encoder = encoder | _kept_sizes(encoder, kept)
    save_arrays(path, weights, config=config | {"encoder": encoder})
    log.info(
        f"The teacher's layers keep {', '.join(str(len(own)) for own in kept[::2])} heads, and "
        f"{', '.join(str(len(own)) for own in kept[1::2])} feed-forward units."
    )


def _prices(parts: list[Half], layers: Sequence[int], reads_first: bool) -> np.ndarray:
    """Returns the work of one group in each half, as a share of a whole block's work."""
    columns = np.array([[half.copies, 1] for half in parts], float).reshape(-1, 4)
    uses = np.zeros_like(columns)  # For each block, of its four dense layers.
    np.add.at(uses, list(layers), 1)
    if reads_first:  # Then the last block's other layers see only the first token.
        uses[layers[-1], 1:] -= 1 - _FIRST_ONLY
    of_block = sum((half.copies + 1) * half.whole for half in parts[:2])
    return (uses * columns).reshape(-1, 2).sum(axis=1) * [half.group for half in parts] / of_block


def _within(
    size: float, parts: list[Half], readers: list[Reader], prices: np.ndarray
) -> list[np.ndarray]:
    """Returns the groups that each half keeps. It cuts until they fit `size`, or no more can go."""
    kept: list[np.ndarray] = []
    cuts: list[list[Cut]] = []
    for half, reader, price in zip(parts, readers, prices, strict=True):
        kept.append(np.arange(len(reader.kernel) // half.group))
        step = max(min(_STEP, half.whole // 8) // half.group, 1)
        cuts.append(reader.cuts(half.group, step) if price else [])

    def loss_for_work(at: int) -> float:
        return cuts[at][0].error / (prices[at] * (len(kept[at]) - len(cuts[at][0].kept)))

    while prices @ list(map(len, kept)) > size and any(cuts):
        cheapest = min((at for at, left in enumerate(cuts) if left), key=loss_for_work)
        kept[cheapest] = cuts[cheapest].pop(0).kept
    return kept


def _kept_sizes(encoder: Json, kept: list[np.ndarray]) -> Json:
    """Returns the encoder's new arguments. Heads keep their numbers, if it was narrowed before."""
    before = encoder.get("kept_heads") or [range(encoder["num_heads"])] * encoder["num_layers"]
    return {
        "kept_heads": [np.take(*each).tolist() for each in zip(before, kept[::2], strict=True)],
        "kept_units": list(map(len, kept[1::2])),
    }
