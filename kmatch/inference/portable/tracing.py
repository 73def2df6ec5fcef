"""Traces a matcher's own Keras layers into ONNX graphs."""

import functools
import logging
import os
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from kmatch.inference.portable.network import STATES
from kmatch.inference.portable.reader import flat_batch
from kmatch.layers.layout import lone_sequence
from kmatch.matchers import BiEncoder, Matcher
from kmatch.matchers.transformer_matcher import TransformerMatcher

_OPSET = 17

# Otherwise tf2onnx copies the graph and its weights before each of its many passes.
os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")
logging.getLogger("tf2onnx").setLevel(logging.ERROR)


def trace_network(matcher: Matcher) -> onnx.ModelProto:
    """Returns the graph that gives a pair's logits, or a bi-encoder's embedding of a text."""
    if transformer := matcher.as_transformer():
        return trace_blocks(transformer, range(len(transformer.encoder.blocks)))
    inputs = {STATES: tf.TensorSpec([None, matcher.token_table().shape[1]])}
    for name, array in flat_batch(matcher.example_batch()).items():
        inputs[name] = tf.TensorSpec([None] * array.ndim, tf.int32)
    return _trace(functools.partial(_whole_matcher, matcher), inputs)


def trace_blocks(matcher: TransformerMatcher, numbers: range) -> onnx.ModelProto:
    """Returns some blocks. The first comes with the embeddings, and the last with the head."""
    inputs = {STATES: tf.TensorSpec([None, matcher.encoder.hidden_dim])}
    inputs["segments"] = tf.TensorSpec([None], tf.int32)
    return _trace(functools.partial(_blocks, matcher, numbers), inputs)


def trace_head(encoder: BiEncoder) -> onnx.ModelProto:
    """Returns the graph that gives logits from the embeddings `a` and `b`."""
    inputs = dict.fromkeys("ab", tf.TensorSpec([None, encoder.feature_dim]))
    return _trace(lambda both: encoder.compare(both["a"], both["b"]), inputs)


def _blocks(matcher: TransformerMatcher, numbers: range, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    encoder, states = matcher.encoder, inputs[STATES]
    batch = lone_sequence(tf.shape(states)[0]) | {"segments": inputs["segments"]}
    if numbers.start == 0:
        states = encoder.embed(states, batch)
    states, firsts = encoder.apply_blocks(states, batch, numbers)
    if numbers.stop < len(encoder.blocks):
        return states
    return matcher.read_out(*matcher.pooled(states, firsts, batch, matcher.pooling))


def _whole_matcher(matcher: Matcher, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    batch = dict(inputs, vectors=inputs[STATES])
    for name in (name for name, own in matcher.example_batch().items() if isinstance(own, tuple)):
        batch[name] = inputs[f"{name}.0"], inputs[f"{name}.1"]
    return matcher(batch)["logits"]


def _trace(function: Callable[..., tf.Tensor], inputs: dict[str, tf.TensorSpec]) -> onnx.ModelProto:
    specs = [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in inputs.items()]
    traced = tf.function(
        lambda *args: function(dict(zip(inputs, args, strict=True))), autograph=False
    )
    handlers: dict[str, Any] = {name: (handler, []) for name, handler in _SIMPLER_OPS.items()}
    model, _ = tf2onnx.convert.from_function(traced, specs, _OPSET, custom_op_handlers=handlers)
    return cast(onnx.ModelProto, model)


# Each of these turns one of TensorFlow's ops into one of ONNX's, where tf2onnx would write several.


def _square(graph: Any, node: Any, *_: Any) -> None:
    """ONNX Runtime recognizes a layer normalization only if its square is a `Pow`."""
    _become(graph, node, "Pow", node.input[0], np.array(2, np.float32))


def _flip(graph: Any, node: Any, *_: Any) -> None:
    [axis] = node.inputs[1].get_tensor_value()
    bounds = np.array([[-1], [np.iinfo(np.int64).min], [axis], [-1]])  # start, end, axis and step
    _become(graph, node, "Slice", node.input[0], *bounds)


def _where(graph: Any, node: Any, *_: Any) -> None:
    _become(graph, node, "Where", *node.input)


def _become(graph: Any, node: Any, kind: str, *inputs: str | np.ndarray) -> None:
    names = [
        each if isinstance(each, str) else graph.make_const(f"{node.name}/{n}", each).output[0]
        for n, each in enumerate(inputs)
    ]
    node.type, node.domain = kind, ""
    graph.replace_inputs(node, names)


_SIMPLER_OPS = {"Square": _square, "ReverseV2": _flip, "SelectV2": _where}
