"""This module holds operations that ignore padding.

`values` is `[batch, length, dim]`, and `mask` is `[batch, length]` and true at real tokens. The
reductions return `[batch, dim]`, with zeros for a text that has no real tokens.
"""

from keras import ops

from kmatch.layers.layout import Tensor

# This stands for minus infinity. It is finite so that a fully masked row does not become NaN.
LOWEST = -1e9


def or_all_real(mask: Tensor | None, values: Tensor) -> Tensor:
    """Returns `mask` as booleans or, if it is None, a mask that marks every token as real."""
    return ops.ones_like(values[..., 0], dtype="bool") if mask is None else ops.cast(mask, "bool")


def masked_sum(values: Tensor, mask: Tensor) -> Tensor:
    return ops.sum(ops.where(mask[..., None], values, 0), axis=1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    count = ops.sum(ops.cast(mask, values.dtype), axis=1, keepdims=True)
    return masked_sum(values, mask) / ops.maximum(count, 1)


def masked_max(values: Tensor, mask: Tensor) -> Tensor:
    largest = ops.max(ops.where(mask[..., None], values, LOWEST), axis=1)
    return ops.where(ops.any(mask, axis=1, keepdims=True), largest, 0)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Returns the softmax over the last axis, computed in float32, with zeros where masked.

    `mask` broadcasts against `scores`.
    """
    weights = ops.softmax(ops.where(mask, ops.cast(scores, "float32"), LOWEST))
    return ops.cast(ops.where(mask, weights, 0), scores.dtype)


def unit_length(vectors: Tensor) -> Tensor:
    """Scales the last axis to length 1. A zero vector stays zero, with a finite gradient."""
    return vectors * ops.rsqrt(ops.sum(vectors * vectors, axis=-1, keepdims=True) + 1e-12)
