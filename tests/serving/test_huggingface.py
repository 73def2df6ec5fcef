"""What a Hugging Face export leaves out or refuses. `tests/backbones` loads it in its library."""

import json
import re

import pytest

import kmatch
from kmatch.metrics.pointwise import regression_metrics
from tests.support.refusals import refused


@pytest.mark.slow
def test_a_blended_run_says_what_its_network_scores_alone(blended, evaluated, tmp_path):
    run = blended("bert")
    folder = kmatch.export(run, tmp_path / "out", format="huggingface")
    pairs, records = evaluated(run)
    alone = regression_metrics([r["label"] for r in records], kmatch.load(folder).score(pairs))
    whole = json.loads((run / "eval/dev/metrics.json").read_text())
    stated = re.search(
        r"alone has spearman (\S+), against the run's (\S+)\.", (folder / "README.md").read_text()
    )
    assert list(map(float, stated.groups())) == pytest.approx(
        [alone["spearman"], whole["spearman"]], abs=1e-3
    )


def test_other_matchers_and_the_flags_of_versions_are_refused(trained, stage, tmp_path):
    with refused("is for bert and sbert"):
        kmatch.export(trained(), tmp_path / "out", format="huggingface")
    with refused("does not apply to --format=huggingface"):
        kmatch.export(trained(), tmp_path / "out", format="huggingface", force=True)
    assert not list(tmp_path.iterdir())
