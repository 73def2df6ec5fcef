"""A file of pairs becomes a SavedModel that scores raw strings with no kmatch code."""

import shutil
import sys

import numpy as np


def test_from_a_file_to_a_served_score(stage, trained, evaluated, serve_in, tmp_path):
    run = shutil.copytree(trained(), tmp_path / "run")  # The train stage made it from a CSV file.
    shutil.rmtree(run / "eval")
    assert "dev: map" in stage("evaluate", run_dir=run)
    stage("export", run_dir=run, export_dir=tmp_path / "model")
    pairs, records = evaluated(run)
    shutil.rmtree(run)

    text_a, text_b = zip(*pairs, strict=True)
    requests = {"dev": ("serving_default", {"text_a": text_a, "text_b": text_b})}
    served = serve_in(sys.executable, {"model": (tmp_path / "model/1", requests)})["model"]
    scores = [record["score"] for record in records]
    assert np.ptp(scores) > 1e-3
    np.testing.assert_allclose(served["dev"]["score"], scores, rtol=0, atol=1e-4)
    assert "score" in served["warm-up 0"]
