"""The runs of the study of the regularizers can train side by side."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.regularizers.running import run_job
from kmatch.storage import run_files
from kmatch.storage.run import Run


@pytest.mark.slow
def test_a_run_trains_while_another_from_the_same_data_is_in_use(stage, tiny_flags, tmp_path):
    flags = tiny_flags("decatt") | {"max_steps": 0}
    ingested, first, second = (Run(tmp_path / name) for name in ("ingested", "first", "second"))
    stage("ingest", **flags, run_dir=ingested.root)
    model = {"matcher": "decatt", "embeddings": "random", "max_steps": 0}
    run_job((first, ingested, model))
    with run_files.locked(first):
        run_job((second, ingested, model))
    assert second.is_finished


@pytest.mark.slow
def test_the_commands_workers_start_and_their_failures_are_counted(tmp_path):
    command = [sys.executable, "-m", "benchmarks.regularizers", tmp_path, "--parts", "recipes"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (1, "16 runs failed.")
    assert done.stdout.count(str(tmp_path / "wikiqa/.prepared")) == 16  # Nothing was ingested.
