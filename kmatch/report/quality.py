"""The report's results: a run's metrics, confusion matrix and curves on each split."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import precision_recall_curve

from kmatch.metrics.pointwise import Metrics
from kmatch.report import charts
from kmatch.report.markup import (
    Html,
    figure,
    grid,
    join,
    notice,
    panel,
    section,
    shaded,
    table,
    tag,
    user_text,
)
from kmatch.storage import results
from kmatch.storage.results import read_rows
from kmatch.tasks import Classification, Regression, Task

MOST_CLASSES = 10
MOST_DOTS = 600

_METRICS = {
    "classification": "accuracy is the share of pairs that get the right label. precision, recall "
    "and f1 are about finding matches, and auc about scoring them highest; with more than two "
    "classes they are means over the classes. Higher is better, except for log_loss.",
    "ranking": "p@1 is how often a query's top candidate is right, and mrr the mean of 1 / the "
    "rank of its first right one. map and ndcg@10 reward placing every right one high. 1 is best.",
    "regression": "pearson and spearman say how closely scores follow labels, in value and in "
    "order: 1 is perfect. rmse is the typical error, in the labels' units.",
}


def quality(folders: Sequence[Path], task: Task) -> Html:
    """Returns the section on results, given the folder of each split's evaluation."""
    metrics = {folder.name: results.read_metrics(folder) for folder in folders}
    precisions = {folder.name: results.precision_of(folder) for folder in folders}
    parts = [_metrics_table(metrics, precisions, task.name)]
    if isinstance(task, Classification):
        parts.append(_confusions(metrics))
    if isinstance(task, Regression):
        parts.append(_scores_against_labels(folders))
    elif task.scores_a_match:
        parts.append(_precision_and_recall(folders, task))
    return section("Results", *parts)


def _metrics_table(by_split: dict[str, Metrics], precisions: dict[str, str], task: str) -> Html:
    found = {split: results.fractions(metrics) for split, metrics in by_split.items()}
    names = list(dict.fromkeys(itertools.chain(*found.values())))
    rows = [["split", *names, "measured on"]]
    for split, metrics in by_split.items():
        counted = f"{metrics['pairs']:,} pairs"
        if "queries" in metrics:
            counted += f"; {metrics['queries']:,} of {metrics['total_queries']:,} queries"
            counted += f" ({metrics['ranking_queries']})"
        if precisions[split] != results.USUAL_PRECISION:
            counted += f"; scored in {precisions[split]}"
        values = (f"{metrics[name]:.4f}" if name in found[split] else "undefined" for name in names)
        rows.append([split, *values, counted])
    for split, metrics in by_split.items():
        theirs = [metrics.get(f"{results.BASELINE}_{name}") for name in names]
        if results.BASELINE in metrics:
            cells = ("" if value is None else f"{value:.4f}" for value in theirs)
            rows.append([split, *cells, user_text(f"the baseline: {metrics[results.BASELINE]}")])
    warning = "The checkpoint was chosen on dev, so dev's figures are on the high side."
    return figure([table(rows)], f"{_METRICS[task]} {warning}")


def _confusions(by_split: dict[str, Metrics]) -> Html:
    reading = (
        "Each row is a true label, each column a predicted one, and each cell counts pairs. The "
        "diagonal (blue) is right and the rest (orange) wrong. Darker is more of the row."
    )
    if any(len(metrics["classes"]) > MOST_CLASSES for metrics in by_split.values()):
        reading += f" Only the {MOST_CLASSES} classes with the most mistakes are shown."
    panels = (panel(f"Confusion on {split}", _confusion(m)) for split, m in by_split.items())
    return figure(panels, reading)


def _confusion(metrics: Metrics) -> Html:
    counts = np.array(metrics["confusion_matrix"])
    wrong = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-wrong, kind="stable")[:MOST_CLASSES])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shades = np.where(np.eye(len(counts)), shares, -shares)

    def heading(index: int, scope: str) -> Html:
        return tag("th", user_text(metrics["classes"][index]), scope=scope)

    rows = [[tag("th", "true ↓  predicted →"), *(heading(j, "col") for j in shown)]]
    for i in shown:
        rows.append(
            [heading(i, "row"), *(shaded(f"{counts[i, j]:,}", shades[i, j]) for j in shown)]
        )
    return grid(rows, "confusion")


def _labels_and_scores(folder: Path, positive: str | None = None) -> np.ndarray:
    """Returns each pair's label and score, `[pairs, 2]`. A `positive` class is 1, the rest 0."""
    pairs = (
        (row["label"] if positive is None else row["label"] == positive, row["score"])
        for row in read_rows(folder / results.PREDICTIONS)
    )
    points = np.fromiter(pairs, np.dtype((float, 2)))
    return points[np.isfinite(points[:, 1])]


def _precision_and_recall(folders: Sequence[Path], task: Task) -> Html:
    positive = task.positive_label if isinstance(task, Classification) else None

    def plot(folder: Path) -> Html:
        title = f"Precision and recall on {folder.name}"
        labels, scores = _labels_and_scores(folder, positive).T
        if not (labels > 0).any():
            return panel(title, notice(f"No pair of {folder.name} is a match."))
        precision, recall, _ = precision_recall_curve(labels > 0, scores, drop_intermediate=True)

        def draw(axes: Axes) -> None:
            points = charts.thinned(np.column_stack([recall, precision]))
            axes.step(*points.T, where="post", color=charts.COLOURS[0])
            axes.axhline(np.mean(labels > 0), color="grey", linestyle=":")
            axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.03))
            axes.grid(alpha=0.25)

        return charts.chart(title, draw)

    matches = (
        "all queries' right answers" if positive is None else join(user_text(positive), " pairs")
    )
    return figure(
        map(plot, folders),
        "Accept every pair above some score. Recall is the share of ",
        matches,
        " that you find, and precision the share of accepted pairs that are right. The curve tries "
        "every such score: the nearer the top right, the better. The dotted line is guessing.",
        " One cut-off for all queries asks more of a model than ordering each query's candidates."
        if positive is None
        else "",
    )


def _scores_against_labels(folders: Sequence[Path]) -> Html:
    def plot(folder: Path) -> Html:
        labels, scores = charts.thinned(_labels_and_scores(folder), MOST_DOTS).T

        def draw(axes: Axes) -> None:
            axes.plot(labels, scores, ".", color=charts.COLOURS[0], alpha=0.4)
            axes.plot(np.unique(labels), np.unique(labels), color="grey", linestyle=":")
            axes.set(xlabel="label", ylabel="score")

        return charts.chart(f"Scores against labels on {folder.name}", draw)

    reading = f"Each dot is a pair, of at most {MOST_DOTS}. Perfect scores lie on the dotted line."
    return figure(map(plot, folders), reading)
