"""A model's memory is freed once it has trained, so that a race can try one after another."""

import gc

import pytest
import tensorflow as tf


def weights_held_by_graphs():
    """Counts the variables that live graphs have captured, and so keep in memory."""
    gc.collect()
    graphs = [each for each in gc.get_objects() if issubclass(type(each), tf.Graph)]
    captured = [tensor for graph in graphs for tensor in getattr(graph, "external_captures", [])]
    return sum(tensor.dtype == tf.resource for tensor in captured)


@pytest.mark.slow
def test_no_graph_keeps_the_weights_after_a_run(stage, tiny_flags, tmp_path):
    before = weights_held_by_graphs()
    stage("train", **tiny_flags("bert"), run_dir=tmp_path)
    assert weights_held_by_graphs() - before < 5
