"""Groups of runs side by side: each one's mean, and whether it differs from a baseline."""

import dataclasses
import math
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from kmatch.errors import UserError
from kmatch.experiments import tables
from kmatch.experiments.seed_metrics import Measure, Sample, data_fingerprint
from kmatch.formats.markdown import escaped
from kmatch.metrics import significance
from kmatch.metrics.significance import Estimate
from kmatch.settings.experiments import CompareSettings
from kmatch.storage import artifacts, outputs
from kmatch.storage.run import Run
from kmatch.storage.sweeps import find_groups


@dataclasses.dataclass(frozen=True)
class Comparison:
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
        """A title, then notes."""
        measure, items = self.measure, "pairs"
        counted = f"{len(measure.pairs):,} pairs"
        if measure.schema.task == "ranking":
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
        if measure.split == "dev":
            words.append("Checkpoints were chosen on dev, so these means are optimistic.")
        return words


def choose_baseline(groups: Collection[str], wanted: str | None) -> str:
    if wanted and wanted not in groups:
        raise UserError(f"`baseline` must be one of {'  '.join(groups)}. Received: {wanted!r}.")
    return wanted or next(iter(groups))


def compare_folders(settings: CompareSettings) -> Comparison:
    output = settings.output_file and outputs.output_file(settings.output_file, "output_file")
    groups = _named_groups([Path(folder).expanduser() for folder in settings.run_dir])
    baseline = choose_baseline(groups, settings.baseline)
    first = groups[baseline][0]
    split = settings.split or ("test" if first.has_split("test") else "dev")
    measure = Measure.like(first, split, settings.metric, settings.ranking_queries)
    comparison = compare(groups, baseline, measure)
    if output:
        with artifacts.whole(output) as draft:
            draft.write_text(comparison.markdown(), "utf-8")
    return comparison


def compare(groups: Mapping[str, Sequence[Run]], baseline: str, measure: Measure) -> Comparison:
    require_comparable(groups)
    return Comparison(measure, {n: measure.sample(runs) for n, runs in groups.items()}, baseline)


def require_comparable(groups: Mapping[str, Sequence[Run]]) -> None:
    first = next(iter(groups.values()))[0]
    for runs in groups.values():
        for run in runs:
            if data_fingerprint(run) != data_fingerprint(first):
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
    """The best mean among the groups with the most seeds: one that lost a seed had help."""
    defined = {name: v for name, v in dev_values.items() if np.isfinite(v).all()}
    return max(defined, key=lambda n: (len(defined[n]), np.mean(defined[n])), default=None)


def _named_groups(folders: Sequence[Path]) -> dict[str, list[Run]]:
    """By their own names or, where two share one, by their paths."""
    found = {}
    for folder in folders:
        for name, runs in find_groups(folder).items():
            path = folder / name if runs[0].root.is_relative_to(folder / name) else folder
            found[path.resolve()] = (name, path, runs)
    names = [name for name, _, _ in found.values()]
    return {n if names.count(n) == 1 else str(path): runs for n, path, runs in found.values()}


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
    if adjusted_p >= significance.LEVEL:
        return "no measurable difference"
    direction = "better" if difference.value > 0 else "worse"
    return direction if fewest_seeds > 1 else f"{direction}, in these runs only"
