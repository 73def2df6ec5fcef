"""An evaluation's files: where they go, and how to read them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.storage import artifacts
from kmatch.storage.run import SPLITS, Run

Row = dict[str, Any]
METRICS = "metrics.json"
PREDICTIONS = "predictions.jsonl"
MISTAKES = "mistakes.jsonl"
BASELINE = "baseline"
USUAL_PRECISION = "float32"


def require_split(run: Run, split: str) -> Path:
    """The folder of its pairs."""
    if not run.has_split(split):
        present = ", ".join(filter(run.has_split, SPLITS))
        raise UserError(
            f"{run.root} has no {split} split, only {present}. Pass `input_file` instead."
        )
    return run.pairs_of(split)


def folder_name(file: Path, fingerprint: str) -> str:
    """Names the folder of an evaluation on a user's file."""
    name = re.sub(r"[^\w-]", "_", file.name.split(".")[0])
    return f"{name}-{fingerprint[:8]}"


def variant_suffix(precision: str, ranking_queries: str | None) -> str:
    """Ends the folder name of an evaluation that differs from training's, so both are kept."""
    suffix = "" if precision == USUAL_PRECISION else f"-{precision}"
    return suffix + (f"-{ranking_queries}_queries" if ranking_queries else "")


def precision_of(evaluation: Path) -> str:
    """What the scores in this folder were computed in."""
    return artifacts.read_manifest(evaluation)["precision"]


def read_metrics(evaluation: Path) -> dict[str, Any]:
    return artifacts.read_json(evaluation / METRICS)


def read_rows(path: Path) -> Iterator[Row]:
    """Of predictions or of mistakes."""
    with path.open(encoding="utf-8") as file:
        try:
            yield from map(json.loads, file)
        except ValueError:
            raise UserError(f"{path} is damaged. Evaluate the run on that split again.") from None


def fractions(metrics: dict[str, Any]) -> dict[str, float]:
    """The metrics themselves, without the counts behind them and those that are undefined."""
    own = {name: value for name, value in metrics.items() if not name.startswith(BASELINE)}
    return {name: value for name, value in own.items() if isinstance(value, float)}
