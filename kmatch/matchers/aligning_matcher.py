"""This module holds the base class of matchers that can show how they align two texts."""

from kmatch.data.packing import Batch
from kmatch.matchers.matcher import Maps, Outputs, WordMatcher


class AligningMatcher(WordMatcher):
    """A matcher whose forward pass computes both its outputs and its alignment maps.

    A compiled graph drops whichever of the two is unused, so the maps cost nothing in scoring.
    """

    def match_and_align(self, batch: Batch, training: bool) -> tuple[Outputs, Maps]:
        """Returns what `match` returns, and what `alignments` returns."""
        raise NotImplementedError

    def match(self, batch: Batch, training: bool) -> Outputs:
        return self.match_and_align(batch, training)[0]

    def alignments(self, batch: Batch) -> Maps:
        return self.match_and_align(batch, training=False)[1]
