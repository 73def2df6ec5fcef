import functools
import json
import shutil

import pytest
import sentencepiece

import kmatch
from kmatch.data.sources import SAMPLE


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """Gives version 1 of a tiny run's export. Tests share it: copy it before changing it."""

    @functools.cache
    def export(matcher, task):
        folder = tmp_path_factory.mktemp("export") / "faq"
        return kmatch.export(trained(matcher, task=task), folder)

    return lambda matcher="re2", task="ranking": export(matcher, task)


@pytest.fixture(scope="session")
def evaluated():
    """Gives the dev pairs of a run, and the records that `evaluate` wrote for them."""

    def read(run):
        with (run / "eval/dev/predictions.jsonl").open(encoding="utf-8") as file:
            records = list(map(json.loads, file))
        return [(record["text_a"], record["text_b"]) for record in records], records

    return read


@pytest.fixture(scope="session")
def sentencepiece_run(stage, tiny_flags, tiny_backbone, tmp_path_factory):
    """A run with a SentencePiece tokenizer, and with a regularizer that has weights."""
    folder = tmp_path_factory.mktemp("sentencepiece")
    backbone = shutil.copytree(tiny_backbone, folder / "private-backbone")
    (backbone / "vocab.txt").unlink()
    sentencepiece.SentencePieceTrainer.train(
        input=SAMPLE, model_prefix=backbone / "sentencepiece.bpe", vocab_size=300, minloglevel=2
    )
    flags = tiny_flags("bert", "wd") | {"backbone": backbone}
    stage("train", **flags, test_file=flags["train_file"], run_dir=folder / "run")
    return folder / "run"
