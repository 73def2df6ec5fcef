"""Converts a checkpoint to each graph in `GRAPHS`, in a folder of its own.

python -m benchmarks.peers.int8_graphs CHECKPOINT FOLDER CALIBRATION_JSON
"""

import argparse
import json
from pathlib import Path

from benchmarks.peers import no_telemetry  # noqa: F401

# isort: split
import nncf
import onnx
import openvino
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.runtimes.checkpoints import CHECKPOINTS, FLOAT32, GRAPHS, Checkpoint


class Network(torch.nn.Module):
    """Gives a reranker's `[batch]` logits, or an encoder's `[batch, dim]` unit vectors."""

    def __init__(self, checkpoint: Checkpoint, attention: str) -> None:
        super().__init__()
        self.pooling = checkpoint.pooling
        kind = AutoModel if self.pooling else AutoModelForSequenceClassification
        self.model = kind.from_pretrained(
            checkpoint.name, dtype=torch.float32, attn_implementation=attention
        )
        self.eval()

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        output = self.model(input_ids=input_ids, attention_mask=attention_mask, **types)[0]
        if self.pooling == "mean":
            return torch.nn.functional.normalize((output * attention_mask[..., None]).sum(1))
        return torch.nn.functional.normalize(output[:, 0]) if self.pooling else output[:, 0]


def convert(checkpoint: Checkpoint, folder: Path, calibration: list) -> None:
    """`calibration` has the texts or pairs from which OpenVINO takes its activations' ranges."""
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.name)
    tokenizer.save_pretrained(folder)

    def inputs(items: list) -> dict[str, torch.Tensor]:
        items = items if checkpoint.pooling else list(map(tuple, items))
        options = {"padding": True, "truncation": True, "max_length": checkpoint.max_length}
        tensors = tokenizer(items, return_tensors="pt", **options)
        return {name: tensors[name] for name in checkpoint.inputs}

    # With no padding or no long text, a trace could leave a mask out.
    by_length = sorted(calibration, key=lambda item: len(str(item)))
    example = inputs([by_length[0], by_length[-1]])
    plain, fused = Network(checkpoint, "eager"), Network(checkpoint, "sdpa")
    torch.onnx.export(
        plain,
        kwargs=example,
        f=folder / FLOAT32,
        input_names=list(example),
        output_names=["logits"],  # Infinity can then serve the folder too.
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in example},
        dynamo=False,
    )

    config = plain.model.config
    config.save_pretrained(folder)
    optimized = optimize_model(
        str(folder / FLOAT32), "bert", config.num_attention_heads, config.hidden_size, opt_level=0
    )
    optimized.save_model_to_file(str(folder / "optimized.onnx"))
    for graph, source in [("fused", "optimized.onnx"), ("unfused", FLOAT32)]:
        # Without VNNI, products of weights that fill all 8 bits can overflow.
        quantize_dynamic(
            folder / source,
            folder / GRAPHS["ONNX Runtime", graph],
            per_channel=True,
            reduce_range=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )

    samples = nncf.Dataset([inputs([item]) for item in calibration])
    for graph, network in [("fused", fused), ("unfused", plain)]:
        model = openvino.convert_model(network, example_input=example)
        model = nncf.quantize(
            model, samples, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(calibration)
        )
        openvino.save_model(model, folder / GRAPHS["OpenVINO", graph], compress_to_fp16=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", choices=CHECKPOINTS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("calibration", type=Path, help="A JSON list of texts, or of pairs.")
    options = parser.parse_args()
    calibration = json.loads(options.calibration.read_text("utf-8"))
    convert(CHECKPOINTS[options.checkpoint], options.folder, calibration)


if __name__ == "__main__":
    main()
