"""This module holds RE2's convolutional encoder."""

from typing import Any

import keras
from keras import ops

from kmatch.layers.dense import NormalizedDense
from kmatch.layers.dropout import PooledDropout
from kmatch.layers.layout import Shape, Tensor
from kmatch.layers.masked import or_all_real


@keras.saving.register_keras_serializable("kmatch")
class ConvEncoder(keras.layers.Layer):
    """A stack of convolutions over tokens, which never reach across texts or into padding.

    Args:
        hidden_dim: The width of each convolution's output.
        num_layers: The number of convolutions.
        kernel_size: The number of tokens that a convolution spans. It must be odd.
        dropout: The share of values that are dropped after each convolution in training.

    Call arguments:
        inputs: Padded `[batch, length, dim]` tokens, or the `[tokens, dim]` of a packed batch.
        mask: For padded input, an optional `[batch, length]` mask that is true at real tokens.
        positions: For packed input, the `[tokens]` position of each token in its text.
        training: Whether to apply dropout.

    Returns:
        A tensor in the shape of `inputs`, with a last axis of `hidden_dim`.
    """

    def __init__(
        self,
        hidden_dim: int,
        num_layers: int = 2,
        kernel_size: int = 3,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if kernel_size % 2 == 0:
            raise ValueError(f"`kernel_size` must be odd. Received: kernel_size={kernel_size}")
        self.hidden_dim = hidden_dim
        self.kernel_size = kernel_size
        self.convolutions = [
            NormalizedDense(hidden_dim, dtype=self.dtype_policy, name=f"convolution_{index}")
            for index in range(num_layers)
        ]
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, input_shape: Any) -> None:
        for index, convolution in enumerate(self.convolutions):
            dim = self.hidden_dim if index else input_shape[-1]
            convolution.build((None, self.kernel_size * dim))

    def call(
        self,
        inputs: Tensor,
        mask: Tensor | None = None,
        positions: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        if positions is None:
            # A masked place gets a position that no real token's window asks for.
            columns = ops.arange(ops.shape(inputs)[1])
            positions = ops.where(or_all_real(mask, inputs), columns, -self.kernel_size)
        windows = self._windows(ops.reshape(positions, (-1,)))
        tokens = ops.reshape(inputs, (-1, inputs.shape[-1]))
        for convolution in self.convolutions:
            neighbours = ops.take(ops.pad(tokens, [(0, 1), (0, 0)]), windows, axis=0)
            tokens = convolution(ops.reshape(neighbours, (-1, self.kernel_size * tokens.shape[-1])))
            tokens = self.dropout(tokens, training=training)
        return ops.reshape(tokens, (*ops.shape(inputs)[:-1], self.hidden_dim))

    def _windows(self, positions: Tensor) -> Tensor:
        """Returns the `[tokens, kernel_size]` indices of the tokens in each token's window.

        Where a window reaches outside its text, the index is that of an extra row of zeros.
        """
        count = ops.shape(positions)[0]
        offsets = ops.arange(self.kernel_size) - self.kernel_size // 2
        neighbours = ops.arange(count)[:, None] + offsets
        found = ops.take(positions, ops.clip(neighbours, 0, count - 1), axis=0)
        return ops.where(ops.equal(found, positions[:, None] + offsets), neighbours, count)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.hidden_dim)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "hidden_dim": self.hidden_dim,
            "num_layers": len(self.convolutions),
            "kernel_size": self.kernel_size,
            "dropout": self.dropout.rate,
        }
