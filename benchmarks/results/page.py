"""Renders docs/reference/results.md from the digest and the papers' published figures."""

import csv
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.results import findings, tuning
from benchmarks.results.digest import BUDGET, METRICS, Cell, seeds_of
from benchmarks.results.findings import flags_of, values_of
from kmatch.experiments import tables

HERE = Path(__file__).parent
TIMING = "timing"  # This sweep is Table III's. Its runs are too short to show quality.
DATASETS = {  # Each one's name, the pairs of its full training set, and who labelled it.
    "sick": ("SICK", 4_500, "Marelli et al. 2014"),
    "wikiqa": ("WikiQA", 20_360, "Yang, Yih and Meek 2015"),
    "trecqa": ("TrecQA", 53_417, "Wang, Smith and Mitamura 2007, and Yao et al. 2013"),
    "quora": ("Quora", 384_348, "Iyer, Dandekar and Csernai 2017"),
    "snli": ("SNLI", 549_367, "Bowman et al. 2015"),
    "scitail": ("SciTail", 23_596, "Khot, Sabharwal and Clark 2018"),
}
_METRIC_NAMES = {"accuracy": "accuracy", "f1": "F1", "map": "MAP", "mrr": "MRR"}


def render(cells: Sequence[Cell]) -> str:
    sweeps = {name: own for name in DATASETS if (own := [c for c in cells if c["sweep"] == name])}
    summary = (
        _filled(f"- **{DATASETS[name][0]}.** {_in_words(own)}", "  ")
        for name, own in sweeps.items()
    )
    coverage = "The papers' rows that are missing here were not run"
    if missing := [DATASETS[name][0] for name in DATASETS if name not in sweeps]:
        coverage += f", including all of {', '.join(missing)}"
    timed = [cell for cell in cells if cell["sweep"] == TIMING]
    template = (HERE / "template.md").read_text("utf-8")
    return template.format(
        coverage=_filled(f"{coverage}. `benchmarks/results/published.csv` has them all."),
        summary="\n".join(summary),
        tuning=_tuning([cell for own in sweeps.values() for cell in own]),
        datasets="\n\n".join(block for item in sweeps.items() for block in _dataset(*item)),
        cost_conditions=_cost_conditions(timed),
        costs=_costs(timed),
    )


def _in_words(cells: Sequence[Cell]) -> str:
    found, variants = (findings.findings(cells, kind) for kind in ("plain", "usual"))
    words = findings.in_words(found) if found else "No regularizer has been compared with none."
    return f"{words} A variant {findings.effects(variants)}." if variants else words


def _tuning(cells: Sequence[Cell]) -> str:
    """Returns a table of the variants that the configs ship, with their gains on dev."""
    rows, tried = [["config", "its flags", "gain on dev", "mean"]], tuning.trials(cells)
    chosen = tuning.chosen(tried)
    for trial in tried:
        if chosen[trial.config] == trial.settings:
            gains = (f"{DATASETS[name][0]} {100 * gain:+.2f}" for name, gain in trial.gains.items())
            figures = [", ".join(gains), f"{100 * trial.gain:+.2f}"]
            rows.append([f"`{trial.config}`", flags_of(trial.settings), *figures])
    return tables.markdown(rows)


def _dataset(dataset: str, cells: Sequence[Cell]) -> Iterator[str]:
    """Yields the paragraphs and tables of one dataset's section."""
    title, full_size, credit = DATASETS[dataset]
    metrics = [_METRIC_NAMES[metric] for metric in METRICS[dataset]]
    precisions = sorted({run["precision"] for cell in cells for run in cell["runs"]})
    notes = [
        f"The figures are {' / '.join(metrics)}, and the data is by {credit}.",
        f"Ours trained in {' and '.join(precisions)}.",
    ]
    if (size := cells[0]["pairs"]["train"]) < 0.99 * full_size:
        notes.append(
            f"**It had {size:,} of the {full_size:,} training pairs, so its figures are not "
            "comparable with the published ones.**"
        )
    yield f"## {title}"
    yield _filled(" ".join(notes))
    yield _beside_published(dataset, cells)
    if found := findings.findings(cells, "plain"):
        yield f"Each regularizer is compared with none, by {metrics[0]}:"
        yield findings.table(found)
    if found := findings.findings(cells, "usual"):
        yield f"Each variant is compared with its default, by {metrics[0]}:"
        yield findings.table(found, with_distances=False)


def _beside_published(dataset: str, cells: Sequence[Cell]) -> str:
    rows = [["flags", "table", "published", "ours", "spread", "95% interval", "seeds"]]
    shown = []
    for line in _published("published.csv"):
        wanted = _settings(line) | ({"ranking_queries": "all"} if dataset == "trecqa" else {})
        for cell in cells:
            if line[dataset] and _but_for_budget(cell) == wanted:
                rows.append(
                    [flags_of(cell["settings"]), line["source"], line[dataset], *_ours(cell)]
                )
                shown.append(cell)
    rows += [[flags_of(c["settings"]), "", "", *_ours(c)] for c in cells if c not in shown]
    return tables.markdown(rows)


def _ours(cell: Cell) -> list[str]:
    means, spreads, intervals = [], [], []
    for metric in METRICS[cell["dataset"]]:
        values = 100 * np.array(values_of(cell, "test", metric))
        means.append(f"{values.mean():.2f}")
        spreads += [f"{values.std(ddof=1):.2f}"] if len(values) > 1 else []
        # With only two seeds, a t interval can reach outside [0, 1].
        low, high = 100 * np.array(cell["intervals"][metric], float).clip(0, 1)
        intervals.append(f"{low:.1f} to {high:.1f}")
    return [*map(" / ".join, (means, spreads, intervals)), ",".join(map(str, seeds_of(cell)))]


def _cost_conditions(cells: Sequence[Cell]) -> str:
    if not cells:
        return "Ours were not run."
    data = sorted({DATASETS[cell["dataset"]][0] for cell in cells})
    precisions = sorted({run["precision"] for cell in cells for run in cell["runs"]})
    return _filled(
        f"Ours are single short runs of `sweeps/table3` and `sweeps/table3_transformers` on "
        f"{' and '.join(data)} in {' and '.join(precisions)}. They can vary by a third, so a "
        "regularizer that looks faster than none only costs less than that noise."
    )


def _costs(cells: Sequence[Cell]) -> str:
    """Returns a table with a row for each timed matcher, and a column for each regularizer."""
    columns = ["matcher", "batch", "weights", "none", "jsd", "mmd", "wd"]
    rows: dict[str, dict[str, str]] = {}
    for line in _published("published_costs.csv"):
        wanted = _settings(line)
        matcher, regularizer = wanted["matcher"], wanted["regularizer"]
        batch = "8" if "bert" in matcher else "128"
        for cell in cells:
            if _but_for_budget(cell) == wanted | {"batch_size": batch}:
                row = rows.setdefault(matcher, {"matcher": f"`{matcher}`", "batch": batch})
                row.setdefault("weights", f"{line['weights']}, {cell['weights'] / 1e6:.2f}M")
                speed = np.mean([run["pairs_per_second"] for run in cell["runs"]])
                row[regularizer] = f"{line['seconds']}, {cell['batch_size'] / speed:.3f}"
    return tables.markdown([columns, *([r.get(c, "") for c in columns] for r in rows.values())])


def _published(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((HERE / name).read_text("utf-8").splitlines()))


def _settings(line: dict[str, str]) -> dict[str, str]:
    return dict(word.split("=") for word in line["settings"].split())


def _but_for_budget(cell: Cell) -> dict[str, str]:
    """Returns the cell's settings without those that only limit the length of training."""
    return {name: str(value) for name, value in cell["settings"].items() if name not in BUDGET}


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
