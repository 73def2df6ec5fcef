"""The runs of the study of the regularizers can train side by side."""

import pytest

from benchmarks.regularizers.__main__ import run_job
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
