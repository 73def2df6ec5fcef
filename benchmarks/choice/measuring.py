"""Trains the default or the alternatives on one cell of the benchmark."""

import argparse
import os

from benchmarks.choice import cells, contenders
from benchmarks.commands import cost_of, stage
from kmatch.storage.results import read_metrics
from kmatch.storage.run import Run

WHOLE_TEST = ["abt-buy:400", "amazon-google:400"]  # These cells have no alternatives.


def measure(cell: str, part: str, options: argparse.Namespace) -> dict:
    """Returns the figures of the `default` or of the `alternatives` in one cell."""
    name, count = cell.split(":")
    folder, metric = options.work_dir / f"{name}-{count}", cells.DATASETS[name].metric
    most = None if cell in WHOLE_TEST else cells.MOST_TEST_PAIRS
    labelled = cells.sample(options.data_dir, name, "train", int(count))
    test = cells.sample(options.data_dir, name, options.split, most)
    flags = [
        f"--{split}_file={cells.write(rows, name, folder / part / f'{split}.csv')}"
        for split, rows in (("train", labelled), ("test", test))
    ]
    if part == "alternatives":
        scores = contenders.recipe_scores(name, flags, folder / part)
        lexical = scores.pop("baseline"), contenders.tf_idf_score(metric, labelled, test)
        return {"lexical": max(filter(None, lexical)), **scores}

    run = Run(folder / part / "run")
    os.environ["KMATCH_CACHE"] = str(folder / part / "cache")  # The time must include all the work.
    cost = cost_of(stage("train", *flags, f"--run_dir={run.root}"))
    metrics = read_metrics(run.evaluation_of("test"))
    [winner] = [trial["name"] for trial in run.choice["trials"] if trial["note"] == "chosen"]
    figures = {"score": metrics[metric], "interval": metrics["verdict"]["interval"]}
    return figures | {"winner": winner, **cost._asdict()}
