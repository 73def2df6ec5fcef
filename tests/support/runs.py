"""These fixtures run the real stages on tiny models, in this process, and share the results."""

import contextlib
import importlib
import io
import json
import shutil

import numpy as np
import pytest

from stages.cli.runner import run_stage
from tests.support.inputs import SAMPLE, write_backbone

TINY_MATCHERS = {
    "re2": {"hidden_dim": 16, "blocks": 1, "encoder_layers": 1},
    "decatt": {"hidden_dim": 16},
    "ri_match": {"lstm_units": 4, "gru_units": 4, "k_max": 2, "hidden_dim": 8},
    "sbert": {},
    "bert": {},
}


@pytest.fixture(scope="session")
def stage():
    """`stage("train", max_steps=2)` returns what the stage printed. An error is a SystemExit."""

    def run(name, *words, **flags):
        module = importlib.import_module(f"stages.{name}")
        argv = [*words, *(f"--{flag}={value}" for flag, value in flags.items())]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            run_stage(module.main, module.__doc__, module.GROUPS, argv)
        return printed.getvalue()

    return run


@pytest.fixture(scope="session")
def tiny_flags(pair_files, tiny_backbone):
    """Returns the flags, all but `run_dir`, of a run that takes seconds."""

    def flags(matcher="re2", regularizer="none", task="ranking"):
        vectors = "backbone" if matcher in ("sbert", "bert") else "embeddings"
        return {
            "flagfile": f"{matcher}_{regularizer}".removesuffix("_none"),
            "train_file": pair_files[task],
            "dev_fraction": 0.25,
            "max_steps": 4,
            "batch_size": 16,
            vectors: tiny_backbone,
            **TINY_MATCHERS[matcher],
        }

    return flags


@pytest.fixture(scope="session")
def trained(stage, tiny_flags, shared):
    """Returns the folder of a finished tiny run. Tests share it, so copy it before changing it."""

    def run(matcher="re2", regularizer="none", task="ranking"):
        def train(folder):
            stage("train", **tiny_flags(matcher, regularizer, task), run_dir=folder / "run")

        return shared(f"{matcher}-{regularizer}-{task}", train) / "run"

    return run


@pytest.fixture(scope="session")
def exported(stage, trained, shared):
    """Returns version 1 of a tiny run's export. Tests share it, so copy it before changing it."""

    def version(matcher="re2", task="ranking", regularizer="none"):
        def export(folder):
            stage("export", run_dir=trained(matcher, regularizer, task), export_dir=folder / "faq")

        return shared(f"export-{matcher}-{regularizer}-{task}", export) / "faq/1"

    return version


@pytest.fixture(scope="session")
def evaluated():
    """Returns the dev pairs of a run, and the records that `evaluate` wrote for them."""

    def read(run):
        with (run / "eval/dev/predictions.jsonl").open(encoding="utf-8") as file:
            records = list(map(json.loads, file))
        return [(record["text_a"], record["text_b"]) for record in records], records

    return read


@pytest.fixture
def made_up_run(trained):
    """Copies a trained run, as if it had other settings and scored with a given `skill`."""

    def make(folder, seed=0, skill=0.0, task="ranking", **settings):
        shutil.copytree(trained(task=task), folder)
        manifest = json.loads((folder / "train/manifest.json").read_text())
        for part in ("settings", "identity"):
            manifest[part] |= {"seed": seed, **settings}
        (folder / "train/manifest.json").write_text(json.dumps(manifest))

        path = folder / "eval/dev/predictions.jsonl"
        rows = list(map(json.loads, path.read_text("utf-8").splitlines()))
        random = np.random.default_rng([seed, int(skill * 100)])
        for row in rows:
            row["score"] = skill * (row["label"] in (1, "yes")) + random.normal()
            if "predicted_label" in row:
                row["predicted_label"] = "yes" if row["score"] > skill / 2 else "no"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return rows

    return make


@pytest.fixture(scope="session")
def deep_export(stage, shared):
    """Returns an int8 export of a random cross-encoder that is deep enough for early exit."""

    def export(folder):
        (backbone := folder / "backbone").mkdir()
        write_backbone(backbone, blocks=3, width=64)
        flags = {"matcher": "bert", "backbone": backbone, "max_steps": 0, "folds": 0}
        stage("train", **flags, train_file=SAMPLE, dev_fraction=0.8, run_dir=folder / "run")
        flags = {"format": "portable", "force": True}  # Its metric is noise.
        stage("export", **flags, run_dir=folder / "run", export_dir=folder / "faq")

    return shared("deep-export", export) / "faq/1"
