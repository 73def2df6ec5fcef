"""The published models that both sides run, and the graphs that the peers make of each.

The peers read this file too, so it imports only the standard library.
"""

from typing import NamedTuple

from benchmarks import workloads

FLOAT32 = "float32.onnx"
# The file of each runtime's int8 graph, with its attention as one operation or as several.
GRAPHS = {
    ("OpenVINO", "fused"): "fused.xml",
    ("OpenVINO", "unfused"): "unfused.xml",
    ("ONNX Runtime", "fused"): "fused.onnx",
    ("ONNX Runtime", "unfused"): "unfused.onnx",
}


class Checkpoint(NamedTuple):
    name: str
    max_length: int  # This is the checkpoint's own limit, which kmatch uses too.
    pooling: str | None = None  # A reranker has none.
    inputs: tuple[str, ...] = ("input_ids", "attention_mask", "token_type_ids")


CHECKPOINTS = {
    "reranker": Checkpoint(workloads.RERANKER, 512),
    "minilm": Checkpoint(workloads.ENCODER, 256, "mean"),
    "granite": Checkpoint(
        "ibm-granite/granite-embedding-small-english-r2",
        8192,
        "cls",
        ("input_ids", "attention_mask"),
    ),
}
