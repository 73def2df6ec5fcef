"""Matchers that can show how they align the two texts."""

from kmatch.data.packing import Batch
from kmatch.matchers.matcher import Maps, Outputs, WordMatcher


class AligningMatcher(WordMatcher):
    """One forward pass gives both the outputs and the maps. A graph drops whichever is unused."""

    def match_and_align(self, batch: Batch, training: bool) -> tuple[Outputs, Maps]:
        raise NotImplementedError

    def match(self, batch: Batch, training: bool) -> Outputs:
        return self.match_and_align(batch, training)[0]

    def alignments(self, batch: Batch) -> Maps:
        return self.match_and_align(batch, training=False)[1]
