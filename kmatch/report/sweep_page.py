"""Puts together a sweep's page: its cells side by side, and then the cell that won on dev."""

from kmatch.experiments.comparison import Comparison, choose_baseline, compare, winner
from kmatch.experiments.seed_metrics import Measure
from kmatch.report import charts, history
from kmatch.report.markup import (
    LONGEST_TEXT,
    Html,
    figure,
    join,
    notice,
    section,
    table,
    tag,
    user_text,
)
from kmatch.report.run_page import run_page
from kmatch.storage.run import Run


def sweep_page(cells: dict[str, list[Run]], baseline: str | None) -> list[Html]:
    baseline = choose_baseline(cells, baseline)
    first = cells[baseline][0]
    splits = first.held_out_splits
    comparisons = [compare(cells, baseline, Measure.like(first, split)) for split in splits]
    on_dev = {name: sample.by_seed for name, sample in comparisons[0].samples.items()}
    best, metric = winner(on_dev), comparisons[0].measure.metric

    introduction = (
        "A cell is one choice of settings, trained once with each seed. Only finished runs count. "
        "The tables set each cell against a baseline: trust a difference only where the verdict "
        "does. Choose by dev, and report test."
    )
    parts = [tag("p", introduction), section("The cells", *map(_table, comparisons))]

    histories = {name: history.History(cells[name]) for name in _best_first(on_dev, baseline)}
    if len(cells) > len(charts.COLOURS):
        others = len(charts.COLOURS) - 1
        parts.append(notice(f"The curves show the baseline and the {others} best others on dev."))
    parts += [history.learning(histories, metric, by_cell=True)]
    parts += [history.distances(histories, by_cell=True)]
    if best is None:
        return [*parts, notice(f"No cell won, because {metric} is undefined on dev.")]
    run = cells[best][0]
    return [
        *parts,
        tag("h1", "The cell that won on dev: ", user_text(best, LONGEST_TEXT)),
        tag(
            "p",
            f"Of the cells with the most seeds, it has the best mean {metric} on dev, which may be "
            "luck. What follows is its first run, ",
            user_text(run.root.name),
            ".",
        ),
        *run_page(run),
    ]


def _best_first(on_dev: dict[str, list[float]], baseline: str) -> list[str]:
    """Returns the cells' names: the baseline first, and then the others from best to worst."""
    order, waiting = [baseline], {name: v for name, v in on_dev.items() if name != baseline}
    while best := winner(waiting):
        order.append(best)
        del waiting[best]
    return [*order, *waiting]


def _table(comparison: Comparison) -> Html:
    title, *notes = comparison.words()
    rows = comparison.table(lambda name: user_text(name, LONGEST_TEXT))
    return join(tag("h3", title), figure([table(rows, "cells")], " ".join(notes)))
