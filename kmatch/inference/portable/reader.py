"""Turns raw texts into the sequences that a portable network reads."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kmatch.data.arrays import Ragged
from kmatch.data.packing import Batch, Framing, Texts, kept_lengths, pack_pairs
from kmatch.evaluation.unreadable import SUMMARY_SIZE, UnreadableRule
from kmatch.tokenization.portable import PortableTokenizer
from kmatch.tokenization.vocabulary import TokenBatch


class Read(NamedTuple):
    """Texts or pairs, ready for the network."""

    sequences: list[Batch]
    rows: np.ndarray  # [orders, inputs]: the sequences whose outputs are averaged for each input
    summaries: list[np.ndarray]  # For each side, the unreadable rule's `[inputs, SUMMARY_SIZE]`.


class Reader:
    """Tokenizes texts and frames them as the matcher does.

    Args:
        tokenizer: The model's tokenizer.
        framing: The matcher's framing.
        rule: The model's rule for unreadable texts.
    """

    def __init__(self, tokenizer: PortableTokenizer, framing: Framing, rule: UnreadableRule):
        self.tokenizer, self.framing, self.rule = tokenizer, framing, rule

    def texts(self, texts: list[str], side: str) -> Read:
        """Reads a bi-encoder's texts. Equal ones share a sequence."""
        distinct, rows = _distinct(texts)
        tokens = self.tokenizer.tokenize(self.tokenizer.prompted(distinct, side))
        frame = self.framing
        room = frame.max_length - frame.specials
        sequences = [
            _sequence([*frame.prefix, *ids[:room], *frame.suffix]) for ids in _lists(tokens)
        ]
        return Read(sequences, rows[None], [self._summaries(tokens, side)[rows]])

    def pairs(self, text_a: list[str], text_b: list[str], has_network: bool = True) -> Read:
        """Reads pairs. A transformer gets them joined, and a word matcher as packed batches."""
        distinct, places = _distinct(text_a + text_b)
        tokens, sides = self.tokenizer.tokenize(distinct), places.reshape(2, len(text_a))
        summaries = list(self._summaries(tokens, "a")[sides])
        if not (text_a and has_network):
            return Read([], np.empty((1, 0), int), summaries)
        if self.framing.joined:
            both = np.hstack([sides, sides[::-1]]) if self.framing.both_orders else sides
            sequences = list(self._joined(tokens, both))
        else:
            alone = ([_padded(tokens, at) for at in pair] for pair in sides.T[:, :, None])
            sequences = [flat_batch(pack_pairs(np, a, b, self.framing)) for a, b in alone]
        return Read(sequences, np.arange(len(sequences)).reshape(-1, len(text_a)), summaries)

    def _joined(self, tokens: TokenBatch, sides: np.ndarray) -> Iterator[Batch]:
        ids, frame, lengths = _lists(tokens), self.framing, np.diff(tokens.row_splits)[sides]
        kept = kept_lengths(np, lengths[0], lengths[1], frame)
        for a, b, kept_a, kept_b in zip(*sides, *kept, strict=True):
            first = [*frame.prefix, *ids[a][:kept_a], *frame.suffix]
            yield _sequence(first, [*frame.separator, *ids[b][:kept_b], *frame.suffix])

    def _summaries(self, tokens: TokenBatch, side: str) -> np.ndarray:
        """Returns the unreadable rule's summaries. Zeros will do for a text with no unknowns."""
        summaries = np.zeros((len(tokens.truncated), SUMMARY_SIZE), np.int32)
        if len(unknown := np.flatnonzero(tokens.token_ids == self.rule.unknown_id)):
            rows = np.unique(tokens.row_splits.searchsorted(unknown, "right") - 1)
            summaries[rows] = self.rule.summarize(np, _padded(tokens, rows), side)
        return summaries


def flat_batch(batch: Batch) -> Batch:
    """Gives each array in a packed batch's tuples a name of its own, such as `grids.0`."""
    tuples = {name: value for name, value in batch.items() if isinstance(value, tuple)}
    flat = {f"{name}.{n}": each for name, own in tuples.items() for n, each in enumerate(own)}
    return {name: value for name, value in batch.items() if name not in tuples} | flat


def _sequence(first: list[int], second: Sequence[int] = ()) -> Batch:
    segments = np.array([0] * len(first) + [1] * len(second), np.int32)
    return {"token_ids": np.array([*first, *second]), "segments": segments}


def _distinct(texts: list[str]) -> tuple[list[str], np.ndarray]:
    places: dict[str, int] = {}
    rows = np.array([places.setdefault(text, len(places)) for text in texts], int)
    return list(places), rows


def _lists(tokens: TokenBatch) -> list[list[int]]:
    ids = tokens.token_ids.tolist()
    return [ids[start:end] for start, end in itertools.pairwise(tokens.row_splits.tolist())]


def _padded(tokens: TokenBatch, rows: np.ndarray) -> Texts:
    ids, words = (Ragged(each, tokens.row_splits) for each in tokens[:2])
    return Texts(ids.padded(rows), words.padded(rows), ids.lengths(rows))
