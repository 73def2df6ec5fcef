"""This helper finds the ops in a SavedModel that TF Serving cannot run."""

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

# The server also links CaseFoldUTF8, NFKC and NFKD, but without the Unicode data that they need.
SERVED_TEXT_OPS = {
    "NormalizeUTF8 NFC",
    "NormalizeUTF8 NFD",
    "FastWordpieceTokenizeWithOffsets",
    "SentencepieceOp",
    "SentencepieceTokenizeOp",
    "SentencepieceStringToIdOp",
}


def unserved_ops(folder):
    """Returns the ops of a SavedModel, its functions included, that TF Serving cannot run."""
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    assert any("String" in node.op or "UTF8" in node.op for node in nodes)
    return {_name(node) for node in nodes if not _is_served(node)}


def _is_served(node):
    if "PyFunc" in node.op or "Cudnn" in node.op or node.attr["_XlaMustCompile"].b:
        return False
    return hasattr(tf.raw_ops, node.op) or _name(node) in SERVED_TEXT_OPS


def _name(node):
    if node.op == "NormalizeUTF8":  # A SavedModel leaves out an attribute that has its default.
        return f"{node.op} {node.attr['normalization_form'].s.decode().upper() or 'NFKC'}"
    return node.op
