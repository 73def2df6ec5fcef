"""Describing an evaluation's results in the words that the stages print."""

import itertools
import textwrap
from pathlib import Path
from typing import Any

from kmatch.data.pairs import Pairs
from kmatch.metrics import retrieval
from kmatch.storage.results import BASELINE, SEARCH_STAGES, fractions, read_metrics, read_mistakes
from kmatch.storage.run import Run
from kmatch.tasks import task_of

_COUNTED_QUERIES = {
    "answerable": "those with a right answer",
    "mixed": "those with a right and a wrong answer",
    "all": "all of them",
}
_STAND_INS = {
    "unanswerable": "unanswerable queries",
    "withheld": "queries whose right entries are withheld",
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


def describe_cuts(count: int, kind: str, limit: int) -> str:
    """Returns the warning that so many texts or pairs were too long to read whole."""
    counted = f"1 {kind} was" if count == 1 else f"{count:,} {kind}s were"
    return f"Warning: {counted} cut at the model's limit of {limit:,} tokens."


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
    lines = [f"{folder.name}: {describe_answering(metrics)}", describe_cutoff(metrics)]
    if metrics["trade"]:
        lines += [trade_caption(metrics), *_aligned(trade_rows(metrics))]
    if not metrics["cutoff_is_stored"]:
        lines.append(
            "That cut-off is for this check alone. For rank and export to use it, evaluate again "
            "with no `split` or `input_file`."
        )
    if metrics["queries_in_dev"]:
        lines.append(
            f"Warning: {metrics['queries_in_dev']:,} of these queries are also dev's, which set "
            "the cut-off, so these figures flatter it. Check it on other queries."
        )
    if metrics["queries_in_train"]:
        lines.append(f"Warning: train has {metrics['queries_in_train']:,} of these queries too.")
    return "\n".join(lines)


def describe_answering(metrics: dict[str, Any]) -> str:
    if not metrics["queries"]:
        return (
            "no query has a known answer, so accuracy is unknown. To measure it, give answers a "
            "second question, or evaluate an `input_file` of real queries with their answers."
        )
    at_k = [f"{name}@{metrics['top_k']}" for name in ("recall", "hit_rate")]
    names = ["p@1", *at_k, "bm25_p@1", "answered", "answered_rightly"]
    shares = "  ".join(f"{name} {metrics[name]:.4f}" for name in names if metrics[name] is not None)
    return (
        "{shares}  ({queries:,} of {total_queries:,} queries: those with a right entry among the "
        "{candidates:,})"
    ).format(shares=shares, **metrics)


def describe_cutoff(metrics: dict[str, Any]) -> str:
    """Says what the cut-off was set on, and how many false answers it lets through."""
    set_on, asked = (_STAND_INS[metrics[k]] for k in ("cutoff_set_on", "false_answers_measured_on"))
    text = (
        "The cut-off, {cutoff:.4g}, was set on dev to answer at most "
        "{target_false_answer_rate:.1%} of {set_on}. Of {false_answer_queries:,} {asked} here, "
        "{false_answer_rate:.1%} get an answer "
        "(95% interval: {false_answer_rate_low:.1%} to {false_answer_rate_high:.1%})."
    ).format(set_on=set_on, asked="such queries" if asked == set_on else asked, **metrics)
    if metrics["cutoff_set_on"] == "withheld":
        text += (
            " That is cautious, since queries on other subjects score lower. To answer more, pass "
            "real ones as an `unanswerable_file`."
        )
    return text


def trade_caption(metrics: dict[str, Any]) -> str:
    asked = _STAND_INS[metrics["false_answers_measured_on"]]
    return f"What answerable queries get, at each rate of false answers to {asked}:"


def trade_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """Returns the trade between answers and false answers, under a row of headings."""
    rows = [["false answers", "cut-off", "right answer", "wrong answer", "no answer"]]
    for row in metrics["trade"]:
        right, wrong = row["answered_rightly"], row["answered_wrongly"]
        shares = (
            ["?"] * 3
            if right is None
            else [f"{x:.1%}" for x in (right, wrong, abs(1 - right - wrong))]
        )
        rows.append([f"{row['false_answer_rate']:.0%}", f"{row['cutoff']:.4g}", *shares])
    return rows


def describe_search(folder: Path) -> str:
    """Returns the table of a search's metrics, with a row for each of its stages."""
    metrics = read_metrics(folder)
    return "\n".join([search_caption(metrics), *_aligned(search_rows(metrics))])


def search_caption(metrics: dict[str, Any]) -> str:
    return (
        f"Means over {metrics['queries']:,} queries, of up to {metrics['top_k']:,} documents each:"
    )


def search_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """Returns the metrics of each stage of a search, under a row of headings."""
    rows = [["order", *retrieval.NAMES]]
    for stage, prefix in SEARCH_STAGES.items():
        if prefix + retrieval.NDCG in metrics:
            values = (f"{metrics[prefix + name]:.4f}" for name in retrieval.NAMES)
            rows.append([stage.replace("_", " "), *values])
    return rows


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.rjust, row, widths)) for row in rows]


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
