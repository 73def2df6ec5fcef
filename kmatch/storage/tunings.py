"""The layout of what a run learns from qrels besides its model: weights and judged queries."""

import json
from collections.abc import Mapping
from typing import Any

from kmatch.storage import artifacts, results
from kmatch.storage.run import Run

_JUDGED = "judged.jsonl"


def has_tuning(run: Run) -> bool:
    return artifacts.is_artifact(run.search)


def write_tuning(run: Run, weights: Mapping[str, float], judgements: list[Any]) -> None:
    with artifacts.new_artifact(run.search, weights=dict(weights)) as draft:
        lines = (json.dumps(judgement) + "\n" for judgement in judgements)
        (draft / _JUDGED).write_text("".join(lines), "utf-8")


def read_tuning(run: Run) -> tuple[dict[str, float], list[Any]]:
    weights = artifacts.read_manifest(run.search)["weights"]
    return weights, list(results.read_rows(run.search / _JUDGED))
