"""Describing an evaluation's results in the words that the stages print."""

import itertools
import textwrap
from pathlib import Path
from typing import Any

from kmatch.data.pairs import Pairs
from kmatch.storage.results import BASELINE, fractions, read_metrics, read_mistakes
from kmatch.storage.run import Run
from kmatch.tasks import task_of

_COUNTED_QUERIES = {
    "answerable": "those with a right answer",
    "mixed": "those with a right and a wrong answer",
    "all": "all of them",
}


def describe_metrics(metrics: dict[str, Any]) -> str:
    """Returns a line of metrics with what they counted, and another for any baseline."""
    values = "  ".join(f"{name} {value:.4f}" for name, value in fractions(metrics).items())
    counted = f"{metrics['pairs']:,} pairs"
    if "queries" in metrics:
        rule = _COUNTED_QUERIES[metrics["ranking_queries"]]
        counted += f"; {metrics['queries']:,} of {metrics['total_queries']:,} queries: {rule}"
    described = f"{values or 'no metric is defined'}  ({counted})"
    baseline = "  ".join(
        f"{name} {value:.4f}"
        for name in fractions(metrics)
        if (value := metrics.get(f"{BASELINE}_{name}")) is not None
    )
    return f"{described}\n  baseline ({metrics[BASELINE]}): {baseline}" if baseline else described


def describe_evaluation(folder: Path) -> str:
    """Returns the name and the metrics of the evaluation that is stored in `folder`."""
    return f"{folder.name}: {describe_metrics(read_metrics(folder))}"


def describe_results(run: Run, split: str) -> str:
    """Returns the run's metrics on `split`, or the reason that they would mean nothing.

    Runs of format version 1 stored metrics even for such a split.
    """
    if reason := task_of(run).why_unmeasurable(Pairs.open(run.pairs_of(split))):
        return f"{split} cannot tell a good model from a bad one: {reason}."
    return describe_evaluation(run.evaluation_of(split))


def describe_faq(folder: Path) -> str:
    """Returns the metrics of an evaluation against an FAQ, and says how its cut-off fared."""
    metrics = read_metrics(folder)
    at_k = [f"{name}@{metrics['top_k']}" for name in ("recall", "hit_rate")]
    names = ["p@1", *at_k, "bm25_p@1", "answered", "answered_rightly"]
    shares = "  ".join(f"{name} {metrics[name]:.4f}" for name in names if metrics[name] is not None)
    lines = [
        "{name}: {shares}  ({queries:,} of {total_queries:,} queries: those with a right entry "
        "among the {candidates:,})",
        "The cut-off, {cutoff:.4g}, was chosen on dev for {target_false_answer_rate:.1%} false "
        "answers. With their right entries withheld, {false_answer_rate:.1%} of these queries get "
        "one (95% interval: {false_answer_rate_low:.1%} to {false_answer_rate_high:.1%}).",
    ]
    if not metrics["cutoff_is_stored"]:
        lines.append(
            "That cut-off is for this check alone. For rank and export to use it, evaluate again "
            "with no `split` or `input_file`."
        )
    if metrics["queries_in_train"]:
        lines.append("Warning: train has {queries_in_train:,} of these queries too.")
    return "\n".join(lines).format(name=folder.name, shares=shares, **metrics)


def describe_mistakes(folder: Path, count: int = 5) -> str:
    """Lists the `count` most confident mistakes of the evaluation in `folder`."""
    lines = []
    for row in itertools.islice(read_mistakes(folder), count):
        file_name = f"{row['file']}, " if "file" in row else ""
        predicted = f"predicted {row['predicted_label']}, " if "predicted_label" in row else ""
        a, b = (repr(textwrap.fill(row[side], 80, max_lines=1)) for side in ("text_a", "text_b"))
        lines.append(
            f"  {file_name}line {row['line']}: labelled {row['label']}, {predicted}"
            f"score {row['score']:.2f}\n    {a}\n    {b}"
        )
    return (
        "\n".join(["The most confident mistakes:", *lines])
        if lines
        else "No pair stands out as a mistake."
    )
