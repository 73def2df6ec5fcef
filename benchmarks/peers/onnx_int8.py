"""Prints the pairs a second of the MiniLM reranker in ONNX Runtime, with dynamic int8 weights.

python -m benchmarks.peers.onnx_int8 --data_dir=WIKIQA --onnx_file=reranker.onnx
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks import workloads

BATCH_SIZE = 16
INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


def convert(path: Path) -> None:
    """Exports the reranker from PyTorch, and quantizes it without fusing its attention."""
    # These take seconds to import, and only the conversion needs them.
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(workloads.RERANKER).eval()
    example = {name: torch.ones(2, 8, dtype=torch.int64) for name in INPUTS}
    example["attention_mask"][0, -1] = 0  # With no padding, the trace could leave the mask out.
    with tempfile.TemporaryDirectory() as scratch:
        torch.onnx.export(
            model,
            kwargs=example,
            f=f"{scratch}/float32.onnx",
            input_names=list(INPUTS),
            dynamic_axes={name: {0: "batch", 1: "tokens"} for name in INPUTS},
            dynamo=False,
        )
        quantize_dynamic(f"{scratch}/float32.onnx", path)


def scorer(path: Path) -> workloads.Score:
    """Returns a function from raw pairs to logits, which batches pairs of similar length."""
    session = onnxruntime.InferenceSession(path)
    tokenizer = Tokenizer.from_file(hf_hub_download(workloads.RERANKER, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)

    def score(pairs: workloads.Pairs) -> np.ndarray:
        encodings = tokenizer.encode_batch(pairs)
        order = np.argsort([len(encoding) for encoding in encodings])
        logits = np.empty(len(pairs), np.float32)
        for start in range(0, len(pairs), BATCH_SIZE):
            rows = order[start : start + BATCH_SIZE]
            batch = [encodings[row] for row in rows]
            for encoding in batch:
                encoding.pad(len(batch[-1]))
            inputs = {
                n: np.array([getattr(e, field) for e in batch]) for n, field in INPUTS.items()
            }
            logits[rows] = session.run(None, inputs)[0][:, 0]
        return logits

    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--onnx_file", type=Path, required=True, help="Written if it is missing.")
    parser.add_argument("--pairs", type=int, default=workloads.PAIRS)
    options = parser.parse_args()
    if not options.onnx_file.exists():
        convert(options.onnx_file)
    pairs = workloads.dev_pairs(options.data_dir)
    print(workloads.bulk(scorer(options.onnx_file), pairs, options.pairs))


if __name__ == "__main__":
    main()
