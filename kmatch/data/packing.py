"""Packs batches: real tokens go in a flat array, with indices to and from padded grids.

A batch is a dict of int32 arrays. -1 marks a padded cell in a grid, and a filler token in `cells`.

    token_ids  [tokens]
    word_ids   [tokens]  equal where two tokens belong to the same word
    segments   [tokens]  1 in the second text of a joined pair, else 0
    positions  [tokens]  from 0 in each sequence
    cells      [tokens]  each token's place in the grids, flattened and laid end to end
    grids      a `[pairs, width]` array a side, or one for joined pairs: each cell's token

A matcher that compares each token of a with each of b also gets the real cells of that crossing:

    cross_tokens  a `[cells]` array a side: the two tokens that each cell compares
    cross_grid    [pairs, width of a, width of b]: each place's cell

Every function takes the array library as `xp`: NumPy in the input pipeline, `keras.ops` inside an
export. So training and serving pack alike.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Array = Any
Batch = dict[str, Any]


class Texts(NamedTuple):
    """Holds tokenized texts, padded on the right."""

    token_ids: Array  # [texts, width]
    word_ids: Array  # [texts, width]
    lengths: Array  # [texts]


@dataclasses.dataclass(frozen=True)
class Framing:
    """Says how a matcher reads texts: their length, their special tokens, and whether joined."""

    max_length: int  # Of one sequence, special tokens included.
    prefix: Sequence[int] = ()
    suffix: Sequence[int] = ()
    separator: Sequence[int] = ()  # Opens the second text of a joined pair.
    joined: bool = False
    crossed: bool = False
    both_orders: bool = False  # The pairs are followed by the same pairs with their sides swapped.

    @property
    def specials(self) -> int:
        """The number of special tokens in a sequence."""
        second = len(self.separator) + len(self.suffix) if self.joined else 0
        return len(self.prefix) + len(self.suffix) + second


@dataclasses.dataclass(frozen=True)
class Sizing:
    """Turns the sizes that a batch needs into the sizes that it gets."""

    tokens: Callable[[Array], Array] = lambda needed: needed
    width: Callable[[Array], Array] = lambda needed: needed
    crossings: Callable[[Array], Array] = lambda needed: needed


EXACT = Sizing()


class _Sequences(NamedTuple):
    """Holds `[sequences, slots]` arrays. A sequence consists of the slots where `real` is true."""

    token_ids: Array
    word_ids: Array
    segments: Array
    real: Array


def pack_pairs(xp: Any, a: Texts, b: Texts, framing: Framing, sizing: Sizing = EXACT) -> Batch:
    if framing.both_orders:
        a, b = _stacked(xp, a, b), _stacked(xp, b, a)
    if not framing.joined:
        batch = pack_texts(xp, [a, b], framing, sizing)
        return batch | _cross(xp, batch["grids"], sizing) if framing.crossed else batch
    kept_a, kept_b = kept_lengths(xp, a.lengths, b.lengths, framing)
    first = _frame(xp, a, kept_a, framing.prefix, framing.suffix, segment=0)
    second = _frame(xp, b, kept_b, framing.separator, framing.suffix, segment=1)
    return _flatten(xp, [_side_by_side(xp, [first, second])], sizing)


def kept_lengths(xp: Any, a: Array, b: Array, framing: Framing) -> tuple[Array, Array]:
    """Returns how many tokens of each text fit in a joined pair, given their `[pairs]` lengths."""
    room = framing.max_length - framing.specials
    # The longer text is cut first. When both are cut, the longer keeps the odd token.
    share_a = xp.where(a > b, room - room // 2, room // 2)
    kept_a = xp.minimum(a, xp.maximum(share_a, room - b))
    return kept_a, xp.minimum(b, room - kept_a)


def pack_texts(xp: Any, sides: Sequence[Texts], framing: Framing, sizing: Sizing = EXACT) -> Batch:
    """Makes each text a sequence of its own, with one grid a side."""
    room = framing.max_length - framing.specials
    framed = [
        _frame(xp, side, xp.minimum(side.lengths, room), framing.prefix, framing.suffix, segment=0)
        for side in sides
    ]
    return _flatten(xp, framed, sizing)


def _stacked(xp: Any, top: Texts, bottom: Texts) -> Texts:
    def stack(upper: Array, lower: Array) -> Array:
        # Each pads the other, which brings them to one width.
        return xp.concatenate(
            [xp.concatenate(row, axis=1) for row in [(upper, lower), (lower, upper)]]
        )

    lengths = xp.concatenate([top.lengths, bottom.lengths])
    return Texts(
        stack(top.token_ids, bottom.token_ids), stack(top.word_ids, bottom.word_ids), lengths
    )


def _frame(
    xp: Any, texts: Texts, kept: Array, prefix: Sequence[int], suffix: Sequence[int], segment: int
) -> _Sequences:
    column = xp.zeros_like(kept, dtype="int32")[:, None]

    def special(token: int, real: bool = True) -> _Sequences:
        return _Sequences(column + token, column - 1, column + segment, column < int(real))

    real = xp.arange(xp.shape(texts.token_ids)[1], dtype="int32") < kept[:, None]
    body = _Sequences(texts.token_ids, texts.word_ids, texts.token_ids * 0 + segment, real)
    # The spare slot is what filler tokens copy, and keeps a batch of empty texts from being empty.
    spare = special(0, real=False)
    return _side_by_side(xp, [*map(special, prefix), body, *map(special, suffix), spare])


def _side_by_side(xp: Any, parts: Sequence[_Sequences]) -> _Sequences:
    return _Sequences(*(xp.concatenate(field, axis=1) for field in zip(*parts, strict=True)))


def _flatten(xp: Any, sides: Sequence[_Sequences], sizing: Sizing) -> Batch:
    int32 = functools.partial(xp.array, dtype="int32")

    def end_to_end(arrays: Sequence[Array]) -> Array:
        return xp.concatenate([xp.reshape(array, [-1]) for array in arrays])

    grids, positions, cells = [], [], []
    tokens = cells_before = 0
    for side in sides:
        position = int32(xp.cumsum(int32(side.real), axis=1)) - 1  # [sequences, slots]
        lengths = position[:, -1:] + 1
        starts = tokens + int32(xp.cumsum(lengths, axis=0)) - lengths
        count, width = xp.shape(lengths)[0], sizing.width(xp.maximum(xp.max(lengths), 1))
        columns = xp.arange(width, dtype="int32")
        grids.append(int32(xp.where(columns < lengths, starts + columns, -1)))
        row_starts = cells_before + xp.arange(count, dtype="int32")[:, None] * width
        positions.append(xp.where(side.real, position, 0))
        cells.append(xp.where(side.real, row_starts + position, -1))
        tokens, cells_before = tokens + xp.sum(lengths), cells_before + count * width

    slots = _places(xp, end_to_end([side.real for side in sides]), sizing.tokens)
    fields = {
        "token_ids": [side.token_ids for side in sides],
        "word_ids": [side.word_ids for side in sides],
        "segments": [side.segments for side in sides],
        "positions": positions,
        "grid_index": cells,
    }
    flat = {
        name: int32(xp.take(end_to_end(parts), slots, axis=0)) for name, parts in fields.items()
    }
    return {**flat, "grids": tuple(grids)}


def _cross(xp: Any, grids: Sequence[Array], sizing: Sizing) -> Batch:
    grid_a, grid_b = grids
    real = (grid_a >= 0)[:, :, None] & (grid_b >= 0)[:, None, :]
    flat = xp.array(xp.reshape(real, [-1]), dtype="int32")
    numbers = xp.reshape(xp.cumsum(flat) - 1, xp.shape(real))
    places = _places(xp, flat, sizing.crossings)
    _, width_a, width_b = xp.shape(real)
    in_a, in_b = places // width_b, places // (width_a * width_b) * width_b + places % width_b
    return {
        "cross_tokens": (xp.take(grid_a, in_a), xp.take(grid_b, in_b)),
        "cross_grid": xp.array(xp.where(real, numbers, -1), dtype="int32"),
    }


def _places(xp: Any, real: Array, size: Callable[[Array], Array]) -> Array:
    """Returns the indices where `real` is true, padded by repeating the last index.

    Unlike `nonzero`, it has a fixed size, so XLA can compile it.
    """
    seen = xp.cumsum(xp.array(real, dtype="int32"), dtype="int32")
    wanted = xp.arange(size(xp.maximum(seen[-1], 1)), dtype="int32") + 1
    return xp.array(xp.minimum(xp.searchsorted(seen, wanted), xp.shape(seen)[0] - 1), dtype="int32")
