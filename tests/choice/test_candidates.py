"""The field suits the task, the language and the flags, and the work fits the effort."""

import numpy as np
import pytest

from kmatch.choice.candidates import allows_lexical, leaves_a_choice, suitable_networks
from kmatch.choice.sample import write_sample
from kmatch.choice.work import LIMITS, Workload
from kmatch.data.languages import Languages
from kmatch.data.pairs import Pairs
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Ranking

THREE = Classification(("a", "b", "c"))
NORMAL = ("quick", "normal")


def roles(task, foreign=0.0, efforts=NORMAL, **given):
    networks = suitable_networks(task, Languages(foreign, "de"), efforts, given)
    assert {network.is_multilingual for network in networks} == {foreign > 0}
    return [network.role for network in networks]


def test_the_field_suits_the_task_the_language_and_the_flags():
    assert roles(Ranking()) == roles(Ranking(), foreign=0.5) == ["encoder", "reranker"]
    assert roles(THREE) == ["nli", "encoder"]
    assert len(roles(Ranking(), efforts=(*NORMAL, "thorough"))) == 5
    for_documents = suitable_networks(Ranking(), Languages(0.0, "de"), NORMAL, {}, True)
    assert for_documents[-1].name == "granite-embedding-small-english-r2"
    assert roles(Ranking(), pooling="cls") == roles(Ranking(), loss="in_batch") == ["encoder"]


def test_flags_settle_or_narrow_the_choice():
    assert leaves_a_choice({"epochs": 2, "regularizer": "wd", "backbone": "x", "max_length": 64})
    for name in ("matcher", "embeddings", "hidden_dim", "init_from", "teacher"):
        assert not leaves_a_choice({name: "x"})
    assert allows_lexical({"seed": 1, "metric": "f1"})
    assert not allows_lexical({"blend": False}) and not allows_lexical({"regularizer": "wd"})


@pytest.mark.parametrize("pairs", [3_000, 50_000, 2_000_000])
def test_a_large_files_schedule_fits_the_work(pairs):
    workload, work = Workload(1, 1, 30, pairs), LIMITS["normal"].work
    flags = workload.flags_within(work)
    planned = flags["epochs"] * pairs / flags["batch_size"]
    epochs = flags["epochs"] * min(flags.get("max_steps", planned) / planned, 1)
    assert workload.training(epochs) - workload.training(0) <= 1.01 * work
    assert ("max_steps" in flags) == (pairs > 3_000)


def test_a_sample_takes_whole_queries_and_has_another_fingerprint(trained, tmp_path):
    run, effort = Run(trained()), LIMITS["normal"]
    write_sample(run, whole := Run(tmp_path / "whole"), effort)
    write_sample(run, part := Run(tmp_path / "part"), effort._replace(sample_pairs=100))
    fingerprints = [each.data_manifest["fingerprint"] for each in (run, whole, part)]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
    train, sampled = (Pairs.open(each.pairs_of("train")) for each in (run, part))
    assert set(np.unique(sampled.groups, return_counts=True)[1]) == {5}
    assert len(sampled) == 80 and set(sampled) < set(train)
