"""Sets cells of runs side by side, with each one's mean and its difference from a baseline."""

import dataclasses
import math
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from kmatch.errors import UserError
from kmatch.experiments import tables
from kmatch.experiments.seed_metrics import Measure, Sample
from kmatch.formats.markdown import escaped
from kmatch.metrics import significance
from kmatch.metrics.significance import Estimate
from kmatch.storage.run import Run
from kmatch.tasks import Ranking


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The results of several cells on one measure, by the cells' names."""

    measure: Measure
    samples: dict[str, Sample]
    baseline: str

    def plain(self) -> str:
        title, *notes = map(textwrap.TextWrapper(100).fill, self.words())
        return "\n".join([title, tables.plain(self.table(str)), *notes])

    def markdown(self) -> str:
        title, *notes = self.words()
        return "\n\n".join([title, tables.markdown(self.table(escaped)), *notes]) + "\n"

    def table(self, escape: Callable[[str], str]) -> tables.Table:
        """Returns a header, then a row for each group of runs that differ only in their seed.

        The baseline comes first. `escape` makes a group's name safe to show.
        """
        baseline = self.samples[self.baseline]
        others = {name: sample for name, sample in self.samples.items() if name != self.baseline}
        differences = {name: sample.minus(baseline) for name, sample in others.items()}
        adjusted = significance.holm([difference.p for difference in differences.values()])

        header = ["group", "seeds", "mean", "spread", "95% interval"]
        header += ["difference", "95% interval", "p", "adjusted p", "verdict"]
        rows = [header, [escape(self.baseline), *_summary(baseline), *[""] * 4, "baseline"]]
        for (name, difference), p in zip(differences.items(), adjusted, strict=True):
            fewest = min(len(baseline.seeds), len(others[name].seeds))
            test = [_number(difference.value, "+"), _interval(difference, "+")]
            test += [tables.p_text(difference.p), tables.p_text(p), _verdict(difference, p, fewest)]
            rows.append([escape(name), *_summary(others[name]), *test])
        return rows if others else [row[:5] for row in rows]

    def words(self) -> list[str]:
        """Returns the table's title, followed by the notes that go under it."""
        measure, items = self.measure, "pairs"
        counted = f"{len(measure.pairs):,} pairs"
        if isinstance(measure.task, Ranking):
            items, count = "queries", self.samples[self.baseline].values.shape[1]
            counted = f"{count:,} queries, ranking_queries={measure.ranking_queries}"
        words = [
            f"{measure.metric} on {measure.split} ({counted})",
            "Spread is the standard deviation between seeds. Intervals and tests allow for the "
            f"luck of both the seeds and the {items}. Verdicts go by p as adjusted for the number "
            "of rows (Holm).",
        ]
        if any(len(sample.seeds) == 1 for sample in self.samples.values()):
            words.append(
                "One seed cannot show how seeds vary: its figures hold for that trained model, and "
                "not for its settings."
            )
        if any(len(sample.seeds) == 2 for sample in self.samples.values()):
            words.append("Two seeds give very wide intervals, so add more before you conclude.")
        if measure.split == "dev":
            words.append("Checkpoints were chosen on dev, so these means are optimistic.")
        return words


def choose_baseline(cells: Collection[str], wanted: str | None) -> str:
    if wanted and wanted not in cells:
        raise UserError(f"`baseline` must be one of {'  '.join(cells)}. Received: {wanted!r}.")
    return wanted or next(iter(cells))


def compare(cells: Mapping[str, Sequence[Run]], baseline: str, measure: Measure) -> Comparison:
    _require_comparable(cells)
    return Comparison(measure, {n: measure.sample(runs) for n, runs in cells.items()}, baseline)


def _require_comparable(cells: Mapping[str, Sequence[Run]]) -> None:
    """Refuses runs on different data, and a cell whose runs differ in more than their seed."""
    first = next(iter(cells.values()))[0]
    for runs in cells.values():
        for run in runs:
            if run.data_manifest["fingerprint"] != first.data_manifest["fingerprint"]:
                raise UserError(
                    f"{first.root} and {run.root} have different data, or read it with other "
                    "flags, so they cannot be compared. Pass runs on the same data."
                )
        identities = [run.training_manifest["identity"] for run in runs]
        shared = set.intersection(*map(set, identities))  # A newer run may know more settings.
        differing = {n for n in shared if len({identity[n] for identity in identities}) > 1}
        if differing - {"seed"} or len({run.settings["seed"] for run in runs}) < len(runs):
            raise UserError(
                f"The runs in {runs[0].root.parent} must differ in their seed, and in nothing "
                "else. Move the odd one out."
            )


def winner(dev_values: Mapping[str, Sequence[float]]) -> str | None:
    """Returns the cell with the best mean on dev, among those with the most finished seeds.

    A cell that lost a seed, to divergence for instance, would otherwise gain from the loss.
    """
    defined = {name: v for name, v in dev_values.items() if np.isfinite(v).all()}
    return max(defined, key=lambda n: (len(defined[n]), np.mean(defined[n])), default=None)


def _summary(sample: Sample) -> list[str]:
    mean, seeds = significance.mean_of(sample.values), len(sample.seeds)
    spread = _number(float(np.std(sample.by_seed, ddof=1))) if seeds > 1 else ""
    return [str(seeds), _number(mean.value), spread, _interval(mean)]


def _number(value: float, sign: str = "") -> str:
    return "undefined" if math.isnan(value) else f"{value:{sign}.4f}"


def _interval(estimate: Estimate, sign: str = "") -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{_number(estimate.low, sign)} to {_number(estimate.high, sign)}"


def _verdict(difference: Estimate, adjusted_p: float, fewest_seeds: int) -> str:
    if math.isnan(adjusted_p):
        return "cannot be tested"
    if difference.low == difference.high == 0:
        return "the same results"
    if adjusted_p >= significance.LEVEL:
        return "no measurable difference"
    direction = "better" if difference.value > 0 else "worse"
    return direction if fewest_seeds > 1 else f"{direction}, in these runs only"
