"""The recipe for Ray Data, with two local workers."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

PAGE = Path(__file__).parents[2] / "docs/ray.md"


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="the ray extra is not installed")
def test_two_workers_give_predicts_scores(exported, pair_files, stage, tmp_path):
    model = shutil.copytree(exported(task="binary"), tmp_path / "saved_models/faq/1")
    pairs = pd.read_csv(pair_files["binary"]).drop(columns="label").reset_index(names="id")
    pairs.loc[7, "answer"] = None
    (tmp_path / "pairs").mkdir()
    for part in range(4):
        pairs[part::4].to_parquet(tmp_path / f"pairs/{part}.parquet", index=False)
    stage("predict", model=model, input_file=tmp_path / "pairs/*", output_file=tmp_path / "one.csv")

    [code] = re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)
    # The third CPU reads and writes. Small batches give each worker some of these few pairs.
    start = "ray.init('local', num_cpus=3, include_dashboard=False, object_store_memory=10**8)"
    code = code.replace("ray.init()", start).replace("2048", "25")
    code = code.replace("return batch |", "return batch | {'worker': [pid()] * len(batch['id'])} |")
    # Ray asks cloud metadata services where it is, even with no statistics, unless this exists.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    environment = os.environ | {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0"}
    environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # This keeps it on the loopback address.
    command = [sys.executable, "-c", f"from os import getpid as pid\n{code}"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    expected = pd.read_csv(tmp_path / "one.csv", index_col="id").sort_index().drop(index=7)
    scored = pd.read_parquet(tmp_path / "scored").set_index("id").sort_index()
    assert scored.worker.nunique() == 2
    assert scored.score.to_dict() == pytest.approx(expected.score.to_dict(), abs=1e-5)
    assert scored.label.tolist() == expected.predicted_label.tolist()
