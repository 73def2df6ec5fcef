"""Matchers that can show how they align the two texts."""

from kmatch.data.packing import Batch
from kmatch.layers.layout import Tensor
from kmatch.matchers.matcher import WordMatcher

Outputs = tuple[Tensor, Tensor, Tensor]
Maps = dict[str, Tensor]


class AligningMatcher(WordMatcher):
    """One forward pass gives both the outputs and the maps. A graph drops whichever is unused."""

    def match_and_align(self, batch: Batch, training: bool) -> tuple[Outputs, Maps]:
        raise NotImplementedError

    def match(self, batch: Batch, training: bool) -> Outputs:
        return self.match_and_align(batch, training)[0]

    def alignments(self, batch: Batch) -> Maps:
        """By name, `[pairs, a, b]`: how strongly two tokens are linked. Padding holds junk."""
        return self.match_and_align(batch, training=False)[1]
