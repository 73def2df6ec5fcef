"""This module holds the layer that softly aligns two texts by attention."""

from typing import Any

import keras
from keras import ops

from kmatch.layers.layout import Shape, Tensor
from kmatch.layers.masked import masked_softmax, or_all_real


@keras.saving.register_keras_serializable("kmatch")
class Alignment(keras.layers.Layer):
    """Gives each token the mean of the other text's tokens, weighted by attention.

    Attention scores are the dot products of the two texts' keys, times a learned scale.

    Args:
        scale: The initial value of the learned scale.

    Call arguments:
        a, b: The tokens, `[batch, length_a, dim]` and `[batch, length_b, dim]`.
        a_mask, b_mask: Optional `[batch, length]` masks, which are true at real tokens.
        keys_a, keys_b: Optional `[batch, length, key_dim]` keys. By default they are the tokens.
        return_attention: Whether to also return a's attention to b, `[batch, length_a, length_b]`.

    Returns:
        What each token of `a` is aligned to, and the same for `b`, in the shapes of `a` and `b`.
        They are zero at padding. They carry no Keras mask, so use those of `a` and `b`.
    """

    def __init__(self, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.initial_scale = scale

    def build(self, a_shape: Shape | None = None) -> None:
        initializer = keras.initializers.Constant(self.initial_scale)
        self.scale = self.add_weight((), initializer, autocast=False, name="scale")

    def call(
        self,
        a: Tensor,
        b: Tensor,
        a_mask: Tensor | None = None,
        b_mask: Tensor | None = None,
        keys_a: Tensor | None = None,
        keys_b: Tensor | None = None,
        *,
        return_attention: bool = False,
    ) -> tuple[Tensor, ...]:
        keys_a, keys_b = (a, b) if keys_a is None else (keys_a, keys_b)
        scores = ops.cast(ops.matmul(keys_a, ops.swapaxes(keys_b, 1, 2)), "float32") * self.scale
        real = or_all_real(a_mask, a)[:, :, None] & or_all_real(b_mask, b)[:, None]
        a_to_b = masked_softmax(scores, real)  # [batch, a, b]
        b_to_a = masked_softmax(ops.swapaxes(scores, 1, 2), ops.swapaxes(real, 1, 2))
        aligned = ops.matmul(ops.cast(a_to_b, b.dtype), b), ops.matmul(ops.cast(b_to_a, a.dtype), a)
        return (*aligned, a_to_b) if return_attention else aligned

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def compute_output_shape(self, a_shape: Shape, b_shape: Shape) -> tuple[Shape, Shape]:
        return a_shape, b_shape

    def compute_output_spec(self, a: Tensor, b: Tensor, *args: Any, **kwargs: Any) -> Any:
        aligned = super().compute_output_spec(a, b, *args, **kwargs)
        attention = keras.KerasTensor((*a.shape[:2], b.shape[1]), "float32")
        return (*aligned, attention) if kwargs.get("return_attention") else aligned

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.initial_scale}
