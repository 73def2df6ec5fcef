"""Renders docs/reference/results.md from the digest and the papers' published figures."""

import csv
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.results import findings, study
from benchmarks.results.digest import BUDGET, METRICS, Cell
from benchmarks.results.findings import flags_of, values_of
from kmatch.experiments import tables
from kmatch.settings.regularizers import SHARE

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
_REGULARIZERS = ("none", "jsd", "mmd", "wd")
_TABLE_TWO, _OTHER_ROWS = "DDR-Match II", "the papers' rows that are missing below"
_NO_STUDY = (
    "**This study has not been run.** Nothing here shows that the default strength does no harm,\n"
    "or that a regularizer helps where the two sides differ. Test one on your data with `sweep`."
)
_PROTOCOL = {*BUDGET, "ranking_queries"}
_PAPERS_WEIGHT = "0.001"  # This is the middle of the range that DDR-Match tunes λ in.


def render(cells: Sequence[Cell], comparisons: Sequence[study.Comparison]) -> str:
    sweeps = {name: own for name in DATASETS if (own := [c for c in cells if c["sweep"] == name])}
    found = [one for own in sweeps.values() for one in findings.findings(own)]
    effects = [(_label(one.cell), one.test.value, one.effect) for one in found]
    summary = study.summary(comparisons)
    if found:
        heading = "**In the sweeps for the papers' tables,** with a fixed weight,"
        summary.append(f"{heading} the regularizer {findings.in_words(effects)}.")
    datasets = ", ".join(DATASETS[name][0] for name in DATASETS if name not in sweeps)
    missing = filter(None, [datasets, *study.not_run(comparisons), _OTHER_ROWS])
    credits = (f"{DATASETS[name][2]} ({DATASETS[name][0]})" for name in sweeps)
    timed = [cell for cell in cells if cell["sweep"] == TIMING]
    template = (HERE / "template.md").read_text("utf-8")
    return template.format(
        share=SHARE,
        summary="\n".join(_filled(f"- {line}", "  ") for line in summary),
        coverage=_filled(f"Not run: {'; '.join(missing)}."),
        study="\n\n".join(study.sections(comparisons)) or _NO_STUDY,
        table_two=_table_two(sweeps, {id(one.cell): one.effect for one in found}),
        other_tables=_other_tables(sweeps),
        data=_filled(" ".join([*_samples(sweeps), f"The data is by {'; '.join(credits)}."])),
        cost_conditions=_cost_conditions(timed),
        costs=_costs(timed),
    )


def _label(cell: Cell) -> str:
    own = (part for part in cell["name"].split(",") if part.split("=")[0] not in _PROTOCOL)
    name = ",".join(part for part in own if part != f"regularizer_weight={_PAPERS_WEIGHT}")
    return f"`{name}` on {DATASETS[cell['dataset']][0]}"


def _matched(sweeps: dict[str, list[Cell]]) -> Iterator[tuple[str, dict[str, str], Cell]]:
    """Yields each published figure that a cell repeats: its dataset, its line, and the cell."""
    for dataset, cells in sweeps.items():
        for line in _published("published.csv"):
            wanted = _settings(line) | ({"ranking_queries": "all"} if dataset == "trecqa" else {})
            for cell in cells:
                if line[dataset] and _but_for_budget(cell) == wanted:
                    yield dataset, line, cell


def _table_two(sweeps: dict[str, list[Cell]], effects: dict[int, str]) -> str:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for dataset, line, cell in _matched(sweeps):
        if line["source"] == _TABLE_TWO:
            is_measurable = effects.get(id(cell)) in (findings.HELPED, findings.HURT)
            row = rows.setdefault((_title(dataset), f"`{cell['settings']['matcher']}`"), {})
            row[cell["settings"]["regularizer"]] = _beside(line, cell) + "†" * is_measurable
    body = ([*key, *(row.get(name, "") for name in _REGULARIZERS)] for key, row in rows.items())
    return tables.markdown([["data", "matcher", *_REGULARIZERS], *body])


def _other_tables(sweeps: dict[str, list[Cell]]) -> str:
    rows = [
        [
            line["source"],
            _title(dataset),
            flags_of(_settings(line)),
            _beside(line, cell),
            str(len(cell["runs"])),
        ]
        for dataset, line, cell in _matched(sweeps)
        if line["source"] != _TABLE_TWO
    ]
    return tables.markdown([["table", "data", "flags", "published / ours", "seeds"], *sorted(rows)])


def _title(dataset: str) -> str:
    return f"{DATASETS[dataset][0]}, {_METRIC_NAMES[METRICS[dataset][0]]}"


def _beside(line: dict[str, str], cell: Cell) -> str:
    """Returns the published figure of the dataset's first metric, and then ours."""
    ours = 100 * np.mean(values_of(cell, "test", METRICS[cell["dataset"]][0]))
    return f"{line[cell['dataset']].split(' / ')[0]} / **{ours:.2f}**"


def _samples(sweeps: dict[str, list[Cell]]) -> Iterator[str]:
    for dataset, cells in sweeps.items():
        title, full_size, _ = DATASETS[dataset]
        if (size := cells[0]["pairs"]["train"]) < 0.99 * full_size:
            yield (
                f"On {title} we had {size:,} of the {full_size:,} training pairs, so those figures "
                "are not comparable with the published ones."
            )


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
    """Returns the cell's settings without the papers' weight, or any that shorten training."""
    own = {name: str(value) for name, value in cell["settings"].items() if name not in BUDGET}
    return dict(own.items() - {("regularizer_weight", _PAPERS_WEIGHT)})


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
