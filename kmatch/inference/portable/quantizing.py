"""Turns a graph's products with weights into int8 ones.

Weights are rounded here. Inputs are rounded as the graph runs, over the range of each sequence, so
no text is ever clipped. A few outliers can widen that range until all else rounds to nothing, so a
product may first even out its input's columns or its rows. Sample texts show which of those helps.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnxscript import rewriter

from kmatch.data.packing import Batch
from kmatch.inference.portable.fusing import FUSED, Value, array_of, constant
from kmatch.inference.portable.network import STATES, Graph

_LARGEST_WEIGHT = 63  # With 127, sums overflow on processors that have only AVX2.
_FEWEST_WEIGHTS = 64 * 64  # A smaller product gains nothing.
_TINY = np.float32(1e-12)
# Evening out takes time, so it must divide a product's error by this much.
_PRICE_OF_COLUMNS, _PRICE_OF_ROWS = 1.1, 1.3


class _Evening(NamedTuple):
    columns: np.ndarray | None = None  # [inputs]: factors for the input, which the weights undo
    rows: bool = False  # Whether each row is divided by its largest size, and multiplied back.


def quantize(graph: onnx.ModelProto, samples: list[Batch]) -> tuple[onnx.ModelProto, list[Batch]]:
    """Returns the graph in int8, and the samples as the inputs of the graph after it."""
    weights = {
        each.name: onnx.numpy_helper.to_array(each)
        for each in graph.graph.initializer
        if len(each.dims) == 2 and np.prod(each.dims) >= _FEWEST_WEIGHTS
    }
    products = [n for n in graph.graph.node if n.op_type == "MatMul" and n.input[1] in weights]
    inputs = dict(reversed(node.input) for node in products)  # By the name of the weights.
    outputs, *seen = _values_of(graph, list(inputs.values()), samples)
    chosen = {name: _choose(own, weights[name]) for name, own in zip(inputs, seen, strict=True)}

    def is_chosen(_: Any, kernel: Value, **others: Value) -> bool:
        is_bias = (array_of(each) is not None for name, each in others.items() if name != "x")
        return kernel.name in chosen and all(is_bias)

    def in_int8(op: Any, x: Value, kernel: Value, minus_bias: Value = None) -> Value:
        bias = None if minus_bias is None else op.Neg(minus_bias)
        return _product(op, x, weights[kernel.name], bias, chosen[kernel.name])

    for pattern in (_with_bias, _without_bias):
        graph = rewriter.rewrite(graph, [rewriter.RewriteRule(pattern, in_int8, is_chosen)])
    return graph, [each | {STATES: output} for each, output in zip(samples, outputs, strict=True)]


def _with_bias(op: Any, x: Value, kernel: Value, minus_bias: Value) -> Value:
    return op.Sub(op.MatMul(x, kernel), minus_bias)  # A transformer's dense layers add it so.


def _without_bias(op: Any, x: Value, kernel: Value) -> Value:
    return op.MatMul(x, kernel)


def _product(op: Any, x: Value, kernel: np.ndarray, bias: Value, evening: _Evening) -> Value:
    if evening.columns is not None:
        x, kernel = op.Mul(x, constant(op, evening.columns)), kernel / evening.columns[:, None]
    rounded = [constant(op, array) for array in _rounded_weights(kernel)]
    if not evening.rows:
        return op.DynamicQuantizeMatMul(x, *rounded, None, bias, **FUSED)
    sizes = op.Add(op.ReduceMax(op.Abs(x), axes=[-1]), constant(op, np.array(_TINY)))
    even = op.Mul(x, op.Reciprocal(sizes))
    product = op.Mul(op.DynamicQuantizeMatMul(even, *rounded, **FUSED), sizes)
    return product if bias is None else op.Add(product, bias)


def _rounded_weights(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `int8[inputs, outputs]`, and the `[outputs]` scales that restore the kernel."""
    scales = np.abs(kernel).max(axis=0) / _LARGEST_WEIGHT + _TINY
    return np.round(kernel / scales).astype(np.int8), scales


def _choose(samples: tuple[np.ndarray, ...], kernel: np.ndarray) -> _Evening:
    """Returns the way to even out a product's input that is most accurate for its price."""
    samples = tuple(each.reshape(-1, len(kernel)) for each in samples)
    sizes = np.abs(np.concatenate(samples)).max(axis=0)
    # A column's range is shared evenly with its weights, as in SmoothQuant (Xiao et al. 2023).
    sizes = np.maximum(sizes, np.median(sizes) / 2) + _TINY
    columns = np.sqrt(np.abs(kernel).max(axis=1) / sizes + _TINY)
    ways = [_Evening(), _Evening(columns=columns), _Evening(rows=True)]
    errors = np.array([_error(samples, kernel, way) for way in ways])
    return ways[np.argmin(errors * [1, _PRICE_OF_COLUMNS, _PRICE_OF_ROWS])]


def _error(samples: tuple[np.ndarray, ...], kernel: np.ndarray, evening: _Evening) -> float:
    """Returns the typical error of the int8 product, from the steps that its numbers round to."""
    columns = np.ones(len(kernel)) if evening.columns is None else evening.columns
    kernel = kernel / columns[:, None]
    weight_steps, weight_squares = np.sum(_rounded_weights(kernel)[1] ** 2), np.sum(kernel**2)
    errors = []
    for x in (each * columns for each in samples):
        sizes = np.abs(x).max(axis=1, keepdims=True) + _TINY if evening.rows else np.ones((1, 1))
        steps = sizes[:, 0] * np.ptp(x / sizes) / 255
        errors.append(np.sqrt(steps**2 * weight_squares + np.sum(x**2, axis=1) * weight_steps))
    return float(np.concatenate(errors).mean())


def _values_of(
    graph: onnx.ModelProto, names: list[str], samples: list[Batch]
) -> list[tuple[np.ndarray, ...]]:
    """Returns the graph's output and then each named value, with an array for each sample."""
    graph.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    showing = Graph(graph.SerializeToString())
    del graph.graph.output[1:]
    return list(zip(*map(showing.run, samples), strict=True))
