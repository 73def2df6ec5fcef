"""Early exit: guessing a cross-encoder's scores from its middle blocks, to drop hopeless pairs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kmatch.data.packing import Batch
from kmatch.inference.portable.network import STATES, Network, on_all_cores
from kmatch.inference.portable.reader import Read

# The exits are chosen on the best `TOP_K` of lists this long.
LIST_SIZE, TOP_K = 100, 10
FEWEST_SPARE = 2  # An exit always keeps this many more candidates than were asked for.


class Exits(NamedTuple):
    """Holds a linear head for each block but the last, and how many candidates each one keeps.

    The heads guess badly on texts that are unlike dev's, so the other fields say what dev was like.
    """

    kernels: np.ndarray  # [exits, features]. A guess only compares one query's candidates.
    kept: np.ndarray  # [exits]: of `LIST_SIZE` candidates, when `TOP_K` are wanted
    longest: np.ndarray  # []: a pair with more tokens is never dropped
    usual: np.ndarray  # [2, features]: the mean and the deviation of the lists' `profile_of`
    strangest: np.ndarray  # []: nothing is dropped from a list with a higher `strangeness`

    def keeps(self, number: int, count: int, top_k: int) -> int:
        """Returns how many of `count` candidates go on past an exit, if `top_k` are wanted.

        On a log scale, that is as far from `top_k` to `count` as it was on dev.
        """
        share = math.log(self.kept[number] / TOP_K, LIST_SIZE / TOP_K)
        return max(round(top_k * (count / top_k) ** share), top_k + FEWEST_SPARE)


def profile_of(features: np.ndarray) -> np.ndarray:
    """Returns the mean of a list's first-exit features, without the last, which is the prior."""
    return features[:, :-1].mean(axis=0)


def strangeness(profile: np.ndarray, usual: np.ndarray) -> float:
    """Returns the mean squared z-score of a list's profile, which is about 1 for dev's lists."""
    mean, deviation = usual
    return float(np.mean(np.square((profile - mean) / (deviation + 1e-9))))


class Ranking:
    """One query's candidates on their way through a network's blocks.

    Args:
        network: The network.
        read: The pairs of the query and each candidate.
        scores_of: Turns the network's logits for some rows into their scores.
        num_outputs: The number of logits for each pair.
    """

    def __init__(
        self,
        network: Network,
        read: Read,
        scores_of: Callable[[np.ndarray, np.ndarray], np.ndarray],
        num_outputs: int,
    ) -> None:
        self._network, self._read, self._scores_of = network, read, scores_of
        self.everything = np.arange(read.rows.shape[1])
        self.lengths = np.array([len(read.sequences[at]["segments"]) for at in read.rows[0]])
        # A prior is the score with zero logits, which comes from any blend's signals alone.
        self._priors = scores_of(np.zeros((len(self.everything), num_outputs)), self.everything)

    def survivors(self, exits: Exits, top_k: int, bonus: np.ndarray) -> np.ndarray:
        """Runs all blocks but the last, and returns the rows that passed every exit."""
        rows, is_spared = self.everything, self.lengths > exits.longest
        for number, kernel in enumerate(exits.kernels):
            features = self.features(rows, number)
            if number == 0:
                is_spared |= strangeness(profile_of(features), exits.usual) > exits.strangest
            guesses = np.where(is_spared[rows], np.inf, np.vecdot(features, kernel) + bonus[rows])
            count = exits.keeps(number, len(self.everything), top_k) + is_spared.sum()
            rows = np.sort(rows[np.argsort(-guesses, stable=True)[:count]])
        return rows

    def features(self, rows: np.ndarray, block: int) -> np.ndarray:
        """Takes `rows` through the next block, and returns what its exit reads of them."""

        def advance(sequence: Batch) -> np.ndarray:
            sequence[STATES] = output_of(sequence)
            return _features_of(sequence)

        output_of = self._network.runner(block)
        features = self._by_row(on_all_cores(advance, self._sequences(rows)), rows)
        return np.column_stack([features, self._priors[rows]])

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Takes `rows` through the last block, and returns the full model's scores."""
        last = self._network.runner(len(self._network.blocks) - 1)
        logits = on_all_cores(last, self._sequences(rows))
        return self._scores_of(self._by_row(logits, rows), rows)

    def _sequences(self, rows: np.ndarray) -> list[Batch]:
        return [self._read.sequences[at] for at in self._read.rows[:, rows].ravel()]

    def _by_row(self, outputs: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Averages over the two orders in which a symmetric model reads a pair."""
        return np.reshape(outputs, (len(self._read.rows), len(rows), -1)).mean(axis=0)


def _features_of(sequence: Batch) -> np.ndarray:
    """Returns the first token's state, each text's mean state, and how well the query is matched.

    The last is a mean of the query's states, each times its best product with the other text's.
    """
    states, second = sequence[STATES], np.searchsorted(sequence["segments"], 1)
    query, text = states[1 : second - 1], states[second:-1]  # These leave out special tokens.
    weights = np.zeros((4, len(states)), np.float32)
    weights[0, 0], weights[1, :second], weights[2, second:] = 1, 1 / second, 1 / (len(text) + 1)
    # Matrix products would wake the threads of BLAS, which then spin on the network's cores.
    best = np.vecdot(query[:, None], text).max(axis=1, initial=0)
    weights[3, 1 : second - 1] = best / max(len(query), 1)
    return np.einsum("wt,td->wd", weights, states).ravel()
