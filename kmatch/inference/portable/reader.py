"""Turns raw texts into the sequences that a portable network reads."""

from typing import NamedTuple

import numpy as np

from kmatch.data.arrays import Ragged
from kmatch.data.packing import Batch, Framing, Texts, pack_pairs, pack_texts
from kmatch.evaluation.unreadable import SUMMARY_SIZE, UnreadableRule
from kmatch.tokenization.portable import PortableTokenizer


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
        tokens, summaries = self._tokenize(self.tokenizer.prompted(distinct, side), side)
        sequences = _split(pack_texts(np, [tokens], self.framing)) if texts else []
        return Read(sequences, rows[None], [summaries[rows]])

    def pairs(self, text_a: list[str], text_b: list[str], has_network: bool = True) -> Read:
        """Reads pairs. A transformer gets them joined, and a word matcher as packed batches."""
        distinct, places = _distinct(text_a + text_b)
        tokens, summaries = self._tokenize(distinct, "a")
        sides = places.reshape(2, len(text_a))
        if not (text_a and has_network):
            return Read([], np.empty((1, 0), int), list(summaries[sides]))
        if self.framing.joined:
            a, b = (_rows(tokens, at) for at in sides)
            sequences = _split(pack_pairs(np, a, b, self.framing))
        else:
            alone = ([_rows(tokens, at) for at in pair] for pair in sides.T[:, :, None])
            sequences = [flat_batch(pack_pairs(np, a, b, self.framing)) for a, b in alone]
        rows = np.arange(len(sequences)).reshape(-1, len(text_a))
        return Read(sequences, rows, list(summaries[sides]))

    def _tokenize(self, texts: list[str], side: str) -> tuple[Texts, np.ndarray]:
        """Returns the padded tokens and the summaries, which are zeros if no token is unknown."""
        *ids, splits, _ = self.tokenizer.tokenize(texts)
        rows = np.arange(len(texts))
        token_ids, word_ids = (Ragged(each, splits).padded(rows) for each in ids)
        tokens = Texts(token_ids, word_ids, np.diff(splits))
        unknown = np.unique(rows.repeat(tokens.lengths)[ids[0] == self.rule.unknown_id])
        summaries = np.zeros((len(texts), SUMMARY_SIZE), np.int32)
        if len(unknown):
            summaries[unknown] = self.rule.summarize(np, _rows(tokens, unknown), side)
        return tokens, summaries


def flat_batch(batch: Batch) -> Batch:
    """Gives each array in a packed batch's tuples a name of its own, such as `grids.0`."""
    tuples = {name: value for name, value in batch.items() if isinstance(value, tuple)}
    flat = {f"{name}.{n}": each for name, own in tuples.items() for n, each in enumerate(own)}
    return {name: value for name, value in batch.items() if name not in tuples} | flat


def _split(batch: Batch) -> list[Batch]:
    """Returns each sequence of a packed batch that has one grid."""
    ends = (batch["grids"][0] >= 0).sum(axis=1).cumsum().tolist()
    return [
        {name: batch[name][start:end] for name in ("token_ids", "segments")}
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _distinct(texts: list[str]) -> tuple[list[str], np.ndarray]:
    places: dict[str, int] = {}
    rows = np.array([places.setdefault(text, len(places)) for text in texts], int)
    return list(places), rows


def _rows(tokens: Texts, rows: np.ndarray) -> Texts:
    width = tokens.lengths[rows].max()
    return Texts(
        tokens.token_ids[rows, :width], tokens.word_ids[rows, :width], tokens.lengths[rows]
    )
