"""This module holds the base class of matchers that embed each text alone."""

import numpy as np
from keras import ops

from kmatch.data.packing import Batch
from kmatch.layers.layout import Tensor
from kmatch.matchers.matcher import Matcher, Outputs


class BiEncoder(Matcher):
    """A matcher that embeds each text alone, and scores a pair from its two embeddings.

    A text that is in many pairs therefore has to be embedded only once, and embeddings can be
    stored in an index. An embedding has `feature_dim` values.

    Attributes:
        head: How `compare` reads the embeddings. With `"cosine"`, each logit is a linear function
            of their cosine, so a search for nearest neighbours finds the best matches.
    """

    head: str

    def as_bi_encoder(self) -> "BiEncoder":
        return self

    def embed(self, batch: Batch, training: bool = False) -> list[Tensor]:
        """Returns float32 `[texts, feature_dim]` embeddings for each side of a packed batch."""
        raise NotImplementedError

    def compare(self, u: Tensor, v: Tensor) -> Tensor:
        """Returns the `[pairs, num_outputs]` logits of two `[pairs, feature_dim]` embeddings."""
        raise NotImplementedError

    def linear_head(self) -> dict[str, np.ndarray]:
        """Returns the `kernel` and `bias` that give `compare`'s logits from the head's features."""
        raise NotImplementedError

    def match(self, batch: Batch, training: bool) -> Outputs:
        u, v = self.embed(batch, training)
        return self.compare(u, v), u, v, ops.concatenate([u, v], axis=1)

    def head_logits(self, head_input: Tensor, training: bool = False) -> Tensor:
        return self.compare(*ops.split(head_input, 2, axis=1))
