"""The files that TF Serving reads besides the graph: warm-up requests and two configs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

IMAGE = "tensorflow/serving:2.20.0"  # The tests run exports in this version's TensorFlow.
# The example is made up, so that no training text travels with an export.
EXAMPLE = {
    "text_a": "How do I reset my password?",
    "text_b": "Use the link on the sign-in page.",
}
_WARMUP_BATCH_SIZES = (1, 64)
_MATCH_BATCH_SIZES = (1, 2)  # Each query is a batch of pairs already.

_MODEL_CONFIG = """\
model_config_list {{
  config {{
    name: "{name}"
    base_path: "/models/{name}"
    model_platform: "tensorflow"
  }}
}}
"""

_BATCHING_CONFIG = """\
# Requests that arrive within 2 ms are scored together, 64 pairs at a time. A larger request is
# split, up to max_batch_size pairs, and the queue has room for two of that size.
batch_timeout_micros { value: 2000 }
max_execution_batch_size { value: 64 }
enable_large_batch_splitting { value: true }
max_batch_size { value: 65536 }
max_enqueued_batches { value: 2048 }
"""


def write_warmup(path: Path, name: str, signatures: Mapping[str, Any]) -> None:
    """Writes sample requests for each signature, which the server runs before it takes traffic."""
    examples: dict[str, dict[str, Any]] = {"serving_default": EXAMPLE}
    if "embed" in signatures:
        examples["embed"] = {"text": EXAMPLE["text_a"]}
        second = "compare" if "compare" in signatures else "rescore"
        specs = signatures[second].input_signature
        examples[second] = {s.name: EXAMPLE.get(s.name) or [1.0] * s.shape[1] for s in specs}
    if "match" in signatures:
        examples["match"] = {"query": EXAMPLE["text_a"]}
    with tf.io.TFRecordWriter(str(path)) as file:
        for signature, inputs in examples.items():
            for size in _MATCH_BATCH_SIZES if signature == "match" else _WARMUP_BATCH_SIZES:
                record = prediction_log_pb2.PredictionLog()
                request = record.predict_log.request
                request.model_spec.name, request.model_spec.signature_name = name, signature
                for key, value in inputs.items():
                    request.inputs[key].CopyFrom(tf.make_tensor_proto([value] * size))
                file.write(record.SerializeToString())


def configs(name: str) -> tuple[str, str]:
    """Returns the text of the model config and of the batching config for the model `name`."""
    return _MODEL_CONFIG.format(name=name), _BATCHING_CONFIG
