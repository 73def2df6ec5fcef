"""The report's learning curves and distances, for one run or for each cell of a sweep."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kmatch.report import charts
from kmatch.report.markup import Html, figure, notice, panel, section, table, tag, user_text
from kmatch.storage import artifacts
from kmatch.storage.run import Run

_UNFINISHED = -1  # An unfinished run has this as its best step.
_DISTANCES = {"energy": "Energy distance", "wasserstein": "Wasserstein distance"}
_LEAST_SPAN = {"energy": 0.05, "wasserstein": 0.0}  # So a tiny change looks tiny.
_NO_HISTORY = "No history was recorded. Train again with this version of kmatch to get one."
_BY_CELL = "Each line is a cell's mean over its seeds, as far as they all trained."


class History:
    """Holds what runs with the same settings recorded at each step, such as `dev/map`."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = [_read(run) for run in runs]
        self.best_steps = [
            run.training_summary["best_step"] if run.is_finished else _UNFINISHED for run in runs
        ]

    @property
    def steps(self) -> list[int]:
        return sorted(set.intersection(*map(set, self._runs)))

    def mean(self, name: str, steps: Sequence[int]) -> float:
        """Averages a measure over the runs, each at its own step. It is NaN if one lacks it."""
        points = (run.get(step, {}) for run, step in zip(self._runs, steps, strict=True))
        return float(np.mean([point.get(name, np.nan) for point in points]))

    def at(self, name: str, step: int) -> float:
        return self.mean(name, [step] * len(self._runs))

    def curve(self, name: str) -> np.ndarray:
        """Returns `[points, 2]`, the steps and the measure's mean at each."""
        points = np.reshape([(step, self.at(name, step)) for step in self.steps], (-1, 2))
        return charts.thinned(points[np.isfinite(points[:, 1])])


def _read(run: Run) -> dict[int, dict[str, float]]:
    return {
        point["step"]: {
            "train_loss": point.get("train_loss", np.nan),
            **{f"dev/{name}": value for name, value in point.get("dev", {}).items()},
            **point["separation"],
        }
        for point in artifacts.read_optional_json(run.history).get("points", [])
    }


def learning(histories: Mapping[str, History], metric: str, by_cell: bool = False) -> Html:
    title = "Learning curves" + " by cell" * by_cell
    steps = [step for history in histories.values() for step in history.steps]
    if not any(steps):
        return section(title, notice("No training step was taken." if steps else _NO_HISTORY))
    measures = {
        f"dev/{metric}": f"{metric} on dev",
        "train_loss": "Loss on train",
        "dev/loss": "Loss on dev",
    }
    reading = (
        f"Higher is better for {metric}, and lower for the losses, which leave out any "
        "regularizer. Dev's is always the pointwise loss on the labels. If training lowers that "
        "same loss, and it climbs on dev as it falls on train, the model is memorizing."
    )
    return section(title, _curves(histories, measures, reading, by_cell))


def distances(histories: Mapping[str, History], by_cell: bool = False) -> Html:
    title = "Distance between the two sides" + " by cell" * by_cell
    if not any(history.steps for history in histories.values()):
        return section(title, notice(_NO_HISTORY))
    introduction = (
        "The model turns each text into a vector of features. A regularizer pulls the features of "
        "all text_a and of all text_b towards each other, in the hope that they become easier to "
        "compare. The distance is measured on the same dev pairs and in the same way, with or "
        "without a regularizer."
    )
    if by_cell:
        introduction += " It moves during training, so compare cells at one step of the curves."
    reading = (
        "Lower means that the sides look more alike, which need not mean a better model. The "
        "energy distance has no unit: about 0 where the sides cannot be told apart, and at most 1. "
        "The Wasserstein distance is in the features' own units, so it also falls when they merely "
        "shrink."
    )
    parts = [tag("p", introduction), _distance_table(histories, by_cell)]
    if any(any(history.steps) for history in histories.values()):
        return section(title, *parts, _curves(histories, _DISTANCES, reading, by_cell))
    return section(title, *parts, tag("p", reading))


def _distance_table(histories: Mapping[str, History], by_cell: bool) -> Html:
    def change(history: History, name: str) -> str:
        values = history.at(name, 0), history.mean(name, history.best_steps)
        return " → ".join("unknown" if np.isnan(value) else f"{value:.4f}" for value in values)

    headings = (f"{name}, before training → at the best step" for name in _DISTANCES.values())
    rows = [["cell", *headings, "Best step of each seed" if by_cell else "Best step"]]
    for cell, history in histories.items():
        steps = "; ".join("unknown" if s == _UNFINISHED else f"{s:,}" for s in history.best_steps)
        rows.append([user_text(cell), *(change(history, name) for name in _DISTANCES), steps])
    return table(rows if by_cell else [row[1:] for row in rows])


def _curves(
    histories: Mapping[str, History], measures: Mapping[str, str], reading: str, by_cell: bool
) -> Html:
    """Plots each measure, with a line for each history up to the number of colours."""
    kept = _UNFINISHED if by_cell else next(iter(histories.values())).best_steps[0]

    def plot(name: str) -> Html:
        curves = [history.curve(name) for history in histories.values()]
        if not any(map(len, curves)):
            return panel(measures[name], notice("It was never defined."))

        def draw(axes: Axes) -> None:
            for curve, colour in zip(curves, charts.COLOURS, strict=False):
                # The dot at its end shows a line of one point.
                axes.plot(*curve.T, ".-", color=colour, markevery=slice(-1, None))
            if name in _LEAST_SPAN:
                axes.update_datalim([(0, 0), (0, _LEAST_SPAN[name])])
            if kept != _UNFINISHED:
                axes.axvline(kept, color="grey", linestyle="--", linewidth=1)
            axes.update_datalim([(0, 0)], updatey=False)
            axes.set_xlabel("training step")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
            axes.grid(alpha=0.25)

        return charts.chart(measures[name], draw)

    panels = [plot(name) for name in measures]
    if by_cell:
        return figure([*panels, charts.legend(histories)], f"{_BY_CELL} {reading}")
    marked = "" if kept == _UNFINISHED else " The dashed line is the checkpoint that was kept."
    return figure(panels, reading + marked)
