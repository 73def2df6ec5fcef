"""An evaluation's files, in words."""

import itertools
import json
import textwrap
from pathlib import Path
from typing import Any

from kmatch import artifacts

METRICS = "metrics.json"
PREDICTIONS = "predictions.jsonl"
MISTAKES = "mistakes.jsonl"

_COUNTED_QUERIES = {
    "answerable": "those with a right answer",
    "mixed": "those with a right and a wrong answer",
    "all": "all of them",
}


def fractions(metrics: dict[str, Any]) -> dict[str, float]:
    """The metrics themselves, without the counts behind them and those that are undefined."""
    return {name: value for name, value in metrics.items() if isinstance(value, float)}


def describe_metrics(metrics: dict[str, Any]) -> str:
    values = "  ".join(f"{name} {value:.4f}" for name, value in fractions(metrics).items())
    counted = f"{metrics['pairs']:,} pairs"
    if "queries" in metrics:
        rule = _COUNTED_QUERIES[metrics["ranking_queries"]]
        counted += f"; {metrics['queries']:,} of {metrics['total_queries']:,} queries: {rule}"
    return f"{values or 'no metric is defined'}  ({counted})"


def describe(folder: Path) -> str:
    return f"{folder.name}: {describe_metrics(artifacts.read_json(folder / METRICS))}"


def describe_mistakes(folder: Path, count: int = 5) -> str:
    lines = []
    with (folder / MISTAKES).open(encoding="utf-8") as file:
        for row in map(json.loads, itertools.islice(file, count)):
            file_name = f"{row['file']}, " if "file" in row else ""
            predicted = f"predicted {row['predicted_label']}, " if "predicted_label" in row else ""
            a, b = (
                repr(textwrap.fill(row[side], 80, max_lines=1)) for side in ("text_a", "text_b")
            )
            lines.append(
                f"  {file_name}line {row['line']}: labelled {row['label']}, {predicted}"
                f"score {row['score']:.2f}\n    {a}\n    {b}"
            )
    return (
        "\n".join(["The most confident mistakes:", *lines])
        if lines
        else "No pair stands out as a mistake."
    )
