"""Replaces runs of ops in a traced graph with ONNX Runtime's fused ones.

Each rule is a pair of functions, in which `op` first describes what to find, and then builds what
takes its place.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx_ir
from onnxscript import rewriter

FUSED = {"_domain": "com.microsoft", "_version": 1}  # This names the set that those ops are in.
Value = Any


def fuse(graph: onnx.ModelProto) -> onnx.ModelProto:
    rules: list[tuple[Callable[..., Value], Callable[..., Value]]] = [
        (_gelu, _fused_gelu),
        (_attention, _fused_attention),
        (_rotation, _fused_rotation),
        (_wrapped_index, _plain_index),
    ]
    return rewriter.rewrite(
        graph, [rewriter.RewriteRule(*rule, remove_nodes=False) for rule in rules]
    )


def array_of(value: Value) -> np.ndarray | None:
    """Returns a constant's array, or None for a value that is computed."""
    tensor = onnx_ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def constant(op: Any, array: np.ndarray) -> Value:
    return op.Constant(value=onnx_ir.tensor(array))


def _gelu(op: Any, x: Value) -> Value:
    return op.Mul(x, op.Mul(0.5, op.Add(op.Erf(op.Mul(x, 2**-0.5)), 1.0)))


def _fused_gelu(op: Any, x: Value) -> Value:
    return op.Gelu(x, **FUSED)


def _attention(
    op: Any, queries: Value, keys: Value, values: Value, heads: Value, joined: Value
) -> Value:
    """Describes attention with no mask or bias, over the `[tokens, dim]` parts of one sequence."""

    def split(part: Value, order: list[int]) -> Value:
        return op.Transpose(op.Reshape(part, heads), perm=order)

    scores = op.MatMul(split(queries, [0, 2, 1, 3]), split(keys, [0, 2, 3, 1]))
    attended = op.MatMul(op.Softmax(scores), split(values, [0, 2, 1, 3]))
    return op.Reshape(op.Transpose(attended, perm=[0, 2, 1, 3]), joined)


def _fused_attention(op: Any, heads: Value, joined: Value, **parts: Value) -> Value:
    """This op works in tiles, so a long text's scores are never all in memory."""
    first_axis, (_, _, count, _) = constant(op, np.array([0])), heads.const_value.numpy()
    batched = (op.Unsqueeze(parts[name], first_axis) for name in ("queries", "keys", "values"))
    attended = op.MultiHeadAttention(*batched, num_heads=int(count), scale=1.0, **FUSED)
    return op.Reshape(attended, joined)


def _rotation(op: Any, x: Value, halves: Value, cosines: Value, sines: Value) -> Value:
    """Describes ModernBERT's rotary positions, which swap the `halves` of each head."""
    swapped = op.Slice(op.Reshape(x, halves), _allow_other_inputs=True)
    return op.Add(op.Mul(x, cosines), op.Mul(op.Reshape(swapped, _allow_other_inputs=True), sines))


def _fused_rotation(op: Any, x: Value, halves: Value, cosines: Value, sines: Value) -> Value:
    _, _, half = halves.const_value.numpy()
    zero, one, middle, end = (constant(op, np.array([n], np.int64)) for n in (0, 1, half, 2 * half))
    tables = op.Slice(cosines, zero, middle, one), op.Slice(sines, middle, end, one)
    return op.Squeeze(op.RotaryEmbedding(op.Unsqueeze(x, zero), zero, *tables, **FUSED), zero)


def _wrapped_index(op: Any, index: Value, size: Value) -> Value:
    """Describes how Keras' `take` counts negative indices from the end, as ONNX does anyway."""
    return op.Where(op.Less(op.Cast(index), 0.0), op.Add(index, size), index)


def _plain_index(op: Any, index: Value, **_: Value) -> Value:
    return op.Identity(index)
