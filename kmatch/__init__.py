"""Train text-pair matchers in Keras and serve them on raw strings."""

import importlib
import os
import platform
from typing import TYPE_CHECKING, Any

from kmatch.errors import UserError

if TYPE_CHECKING:
    from kmatch.api import dedupe, evaluate, export, faq, index, link, load, train

__all__ = ["UserError", "dedupe", "evaluate", "export", "faq", "index", "link", "load", "train"]

# By itself TensorFlow uses oneDNN's kernels only on the newest processors. With just AVX2, they
# still make a transformer about 1.5 times as fast.
if platform.machine() == "x86_64":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report to its makers.


def __getattr__(name: str) -> Any:
    """Imports the API on its first use, so that importing `kmatch.layers` loads no pipeline."""
    if name in __all__:
        return getattr(importlib.import_module("kmatch.api"), name)
    raise AttributeError(f"module 'kmatch' has no attribute {name!r}")
