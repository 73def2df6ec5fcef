"""A converted network computes what its Keras layers do: exactly in float32, and nearly in int8."""

import collections

import numpy as np
import onnx.parser
import pytest

from kmatch.inference.portable.network import STATES, Graph, Network
from kmatch.inference.portable.reader import flat_batch
from tests.support import models

LENGTHS = [(0, 0), (2, 4), (9, 7)]


def ops_in(graph):
    return collections.Counter(node.op_type for node in graph.graph.node)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fused"),
    [
        ("bert", {"Gelu", "MultiHeadAttention"}),
        ("mpnet", {"Gelu"}),
        ("deberta", {"Gelu"}),
        ("modernbert", {"Gelu", "MultiHeadAttention", "RotaryEmbedding"}),
        ("decatt", set()),
    ],
)
def test_a_traced_and_fused_network_gives_the_matchers_logits(name, fused, monkeypatch):
    from kmatch.inference.portable import fusing, tracing

    monkeypatch.setitem(models.ENCODER, "max_positions", 200)  # This is past a local window.
    matcher = models.randomize(models.tiny_matcher(name))
    graph = fusing.fuse(tracing.trace_network(matcher))
    assert fused <= ops_in(graph).keys()
    network = Network(graph.SerializeToString(), matcher.token_table())
    for lengths in [*LENGTHS, (30, 150)]:
        batch = models.packed(matcher, *([text] for text in models.random_texts(lengths)))
        models.assert_close(network.run([flat_batch(batch)])[0], matcher(batch)["logits"])


@pytest.mark.slow
@pytest.mark.parametrize("outliers", ["none", "rows", "columns"])
def test_an_int8_product_stays_close_whatever_the_outliers(outliers):
    from kmatch.inference.portable.quantizing import quantize

    random = np.random.default_rng(0)
    kernel, bias = random.normal(size=(64, 96)).astype("f"), random.normal(size=96).astype("f")
    inputs = random.normal(size=(4, 30, 64)).astype("f")
    if outliers == "rows":
        inputs[:, 0] *= 100
    if outliers == "columns":
        inputs[..., 0], kernel[0] = inputs[..., 0] * 100, kernel[0] / 100
    graph = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        dense (float[N, 64] states) => (float[N, 96] y) {
            product = MatMul(states, kernel)
            y = Sub(product, bias)
        }"""
    )
    graph.graph.initializer.extend(
        map(onnx.numpy_helper.from_array, (kernel, bias), ("kernel", "bias"))
    )
    rounded, _ = quantize(graph, [{STATES: each} for each in inputs[1:]])
    assert ops_in(rounded)["DynamicQuantizeMatMul"] == 1
    assert ("Abs" in ops_in(rounded)) == (outliers == "rows")
    [actual], expected = (
        Graph(rounded.SerializeToString()).run({STATES: inputs[0]}),
        inputs[0] @ kernel - bias,
    )
    assert np.abs(actual - expected)[1:].mean() < 0.02 * np.abs(expected)[1:].mean()


@pytest.mark.slow
def test_the_blocks_in_int8_give_the_whole_networks_logits_exactly(monkeypatch):
    from kmatch.inference.portable import fusing, quantizing, tracing

    for size in ("hidden_dim", "intermediate_dim"):
        monkeypatch.setitem(models.ENCODER, size, 64)
    matcher = models.randomize(models.tiny_matcher("modernbert"), scale=0.2)
    batch = models.packed(matcher, *([text] for text in models.random_texts((6, 9))))
    start = [{"segments": batch["segments"], STATES: matcher.token_table()[batch["token_ids"]]}]

    def logits(*parts):
        samples, [inputs] = start, start
        for numbers in parts:
            graph = fusing.fuse(tracing.trace_blocks(matcher, numbers))
            graph, samples = quantizing.quantize(graph, samples)
            inputs = inputs | {STATES: Graph(graph.SerializeToString()).run(inputs)[0]}
        return inputs[STATES]

    assert logits(range(2)) == logits(range(1), range(1, 2))
