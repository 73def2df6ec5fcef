"""The report's sections on a whole FAQ or a whole corpus, as opposed to single pairs."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kmatch.evaluation import summaries
from kmatch.report.charts import COLOURS, chart, legend, thinned
from kmatch.report.markup import Html, figure, join, section, table, tag, user_text
from kmatch.storage import results
from kmatch.storage.run import Run


def answering(run: Run) -> list[Html]:
    """Returns the section on the FAQ whose cut-off was chosen last, if there is one."""
    parts = []
    for folder in results.faq_evaluations(run):
        metrics = results.read_metrics(folder)
        if "trade" not in metrics:  # An older release did not measure it.
            continue
        words = summaries.describe_answering(metrics), summaries.describe_cutoff(metrics)
        parts += [tag("h3", user_text(folder.name)), *(tag("p", each) for each in words)]
        if metrics["trade"]:
            rows = summaries.trade_rows(metrics)
            parts += [tag("p", summaries.trade_caption(metrics)), table(rows)]
        if metrics["queries"]:
            parts.append(_trade_curve(folder, metrics))
    return [section("Answering from the FAQ", *parts)] if parts else []


def searching(run: Run) -> list[Html]:
    """Returns the section on the run's evaluations against qrels, if it has any."""
    parts = []
    for folder in results.evaluations_in(run.search_evaluations):
        metrics = results.read_metrics(folder)
        parts += [tag("h3", user_text(folder.name)), tag("p", summaries.search_caption(metrics))]
        parts.append(table(summaries.search_rows(metrics)))
    return [section("Searching the corpus", *parts)] if parts else []


def _trade_curve(folder: Path, metrics: dict[str, Any]) -> Html:
    """Plots right and wrong answers against false ones, for every cut-off."""
    rows, kind = list(results.read_predictions(folder)), metrics["false_answers_measured_on"]
    stand_ins = [row for row in rows if kind in (row["kind"], "withheld")]
    cutoffs = thinned(np.sort([row["best_wrong_score"] for row in stand_ins])[::-1])
    answerable = [row for row in rows if row["kind"] == "answerable"]
    passes = np.array([row["score"] for row in answerable]) > cutoffs[:, None]
    is_right = np.array([row["rank_of_right"] == 1 for row in answerable])

    def draw(axes: Axes) -> None:
        rates = np.linspace(0, 1, len(cutoffs), endpoint=False)
        for outcome, colour in zip((is_right, ~is_right), COLOURS, strict=False):
            axes.plot(rates, (passes & outcome).mean(axis=1), color=colour)
        axes.axvline(metrics["false_answer_rate"], color=COLOURS[-1], linestyle=":")
        axes.set(xlabel="false answers", ylabel="share of answerable queries", ylim=(0, 1))

    return figure(
        [join(chart("Answers at each cut-off", draw), legend(["right answer", "wrong answer"]))],
        "A lower cut-off moves to the right. The dotted line marks the cut-off in use.",
    )
