"""A cross-encoder's pretrained head is rescaled to the range of the labels."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from kmatch.storage.artifacts import read_notes
from kmatch.storage.run import Run


@pytest.mark.slow
def test_regression_starts_and_scores_on_the_labels_scale(
    stage, tiny_flags, tiny_backbone, tmp_path
):
    backbone, random = (
        shutil.copytree(tiny_backbone, tmp_path / "reranker"),
        np.random.default_rng(0),
    )
    weights = safetensors.numpy.load_file(backbone / "model.safetensors")
    for layer, outputs, scale in [("pooler.dense", 16, 0.25), ("classifier", 1, 30)]:
        weights[f"{layer}.weight"] = scale * random.standard_normal((outputs, 16), "float32")
        weights[f"{layer}.bias"] = np.zeros(outputs, "float32")
    safetensors.numpy.save_file(weights, backbone / "model.safetensors")
    config = json.loads((backbone / "config.json").read_text())
    config |= {"architectures": ["BertForSequenceClassification"], "id2label": {0: "LABEL_0"}}
    (backbone / "config.json").write_text(json.dumps(config))

    run = Run(tmp_path / "run")
    flags = tiny_flags("bert", task="regression") | {"backbone": backbone, "max_steps": 0}
    stage("train", **flags, run_dir=run.root)
    rows = (run.evaluations / "dev/predictions.jsonl").read_text("utf-8").splitlines()
    assert all(0.5 < json.loads(row)["score"] < 4.5 for row in rows)
    # The loss is that of the head itself, on labels from 0 to 1. Fine-tuning starts from it.
    assert read_notes(run.best_checkpoint)["dev"]["loss"] < 0.5
