"""docs/results.md, from the digest and the papers' published figures."""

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
NOT_RUN = "not run"
TIMING = "timing"  # The sweep of Table III, whose runs are too short to say anything else.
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
    sweeps = {name: [cell for cell in cells if cell["sweep"] == name] for name in DATASETS}
    summary, won = [], [["data", "flags", "best of", "seeds", "dev", "test"]]
    for dataset, own in sweeps.items():
        title = DATASETS[dataset][0]
        summary.append(_filled(f"- **{title}.** {_in_words(own) if own else 'Not run.'}", "  "))
        won += [[title, *row] for row in findings.winners(own)]
    sections = [block for item in sweeps.items() for block in _dataset(*item)]
    template = (HERE / "template.md").read_text("utf-8")
    return template.format(
        summary="\n".join(summary),
        winners=tables.markdown(won),
        tuning=_tuning([cell for own in sweeps.values() for cell in own]),
        datasets="\n\n".join(sections),
        costs=_costs([cell for cell in cells if cell["sweep"] == TIMING]),
    )


def _in_words(cells: Sequence[Cell]) -> str:
    found, variants = (findings.findings(cells, kind) for kind in ("plain", "usual"))
    words = findings.in_words(found) if found else "No regularizer has been compared with none."
    return f"{words} A variant {findings.effects(variants)}." if variants else words


def _tuning(cells: Sequence[Cell]) -> str:
    rows, tried = [["config", "variant", "gain on dev", "mean", "shipped"]], tuning.trials(cells)
    chosen = tuning.chosen(tried)
    for trial in tried:
        gains = (f"{DATASETS[name][0]} {100 * gain:+.2f}" for name, gain in trial.gains.items())
        is_shipped = chosen[trial.config] == trial.settings
        figures = [", ".join(gains), f"{100 * trial.gain:+.2f}", "yes" if is_shipped else ""]
        rows.append([f"`{trial.config}`", flags_of(trial.settings), *figures])
    return tables.markdown(rows)


def _dataset(dataset: str, cells: Sequence[Cell]) -> Iterator[str]:
    title, full_size, credit = DATASETS[dataset]
    metrics = [_METRIC_NAMES[metric] for metric in METRICS[dataset]]
    notes = [f"Test {' / '.join(metrics)}. The data is by {credit}."]
    if cells:
        precisions = sorted({run["precision"] for cell in cells for run in cell["runs"]})
        notes.append(f"Ours trained in {' and '.join(precisions)}.")
    if cells and (size := cells[0]["pairs"]["train"]) < 0.99 * full_size:
        notes.append(
            f"**It had {size:,} of the {full_size:,} training pairs, so its figures are not "
            "comparable with the published ones.**"
        )
    yield f"## {title}"
    yield _filled(" ".join(notes))
    data = f"--dataset={dataset} --data_dir=DIR --sweep_dir=runs/papers/{dataset}"
    yield f"```\npython -m stages.sweep {data} --seeds=SEEDS FLAGS\n```"
    yield _beside_published(dataset, cells)
    for kind, what in [("plain", "Each regularizer beside none"), ("usual", "Variants")]:
        if found := findings.findings(cells, kind):
            yield f"{what}, by {metrics[0]}:"
            yield findings.table(found)


def _beside_published(dataset: str, cells: Sequence[Cell]) -> str:
    rows = [["flags", "table", "published", "ours", "spread", "95% interval", "seeds"]]
    shown = []
    for line in _published("published.csv"):
        if not line[dataset]:
            continue
        wanted = _settings(line) | ({"ranking_queries": "all"} if dataset == "trecqa" else {})
        source = [line["source"], line[dataset]]
        matching = [cell for cell in cells if _but_for_budget(cell) == wanted]
        rows += [[flags_of(cell["settings"]), *source, *_ours(cell)] for cell in matching]
        rows += [] if matching else [[flags_of(wanted), *source, NOT_RUN, "", "", ""]]
        shown += matching
    rows += [[flags_of(c["settings"]), "", "", *_ours(c)] for c in cells if c not in shown]
    return tables.markdown(rows)


def _ours(cell: Cell) -> list[str]:
    means, spreads, intervals = [], [], []
    for metric in METRICS[cell["dataset"]]:
        values = 100 * np.array(values_of(cell, "test", metric))
        means.append(f"{values.mean():.2f}")
        spreads += [f"{values.std(ddof=1):.2f}"] if len(values) > 1 else []
        # Over two seeds, a t interval can pass what any share can be.
        low, high = 100 * np.array(cell["intervals"][metric], float).clip(0, 1)
        intervals.append(f"{low:.1f} to {high:.1f}")
    return [*map(" / ".join, (means, spreads, intervals)), ",".join(map(str, seeds_of(cell)))]


def _costs(cells: Sequence[Cell]) -> str:
    rows = [["flags", "published weights", "published seconds", "our weights", "our seconds", "on"]]
    for line in _published("published_costs.csv"):
        ours, wanted = [NOT_RUN, NOT_RUN, ""], _settings(line)
        batch = {"batch_size": "8" if "bert" in wanted["matcher"] else "128"}
        for cell in cells:
            if _but_for_budget(cell) == wanted | batch:
                speed = np.mean([run["pairs_per_second"] for run in cell["runs"]])
                ours = [f"{cell['weights'] / 1e6:.2f}M", f"{cell['batch_size'] / speed:.3f}"]
                ours.append(f"{DATASETS[cell['dataset']][0]}, {cell['runs'][0]['precision']}")
        rows.append([flags_of(wanted | batch), line["weights"], line["seconds"], *ours])
    return tables.markdown(rows)


def _published(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((HERE / name).read_text("utf-8").splitlines()))


def _settings(line: dict[str, str]) -> dict[str, str]:
    return dict(word.split("=") for word in line["settings"].split())


def _but_for_budget(cell: Cell) -> dict[str, str]:
    return {name: str(value) for name, value in cell["settings"].items() if name not in BUDGET}


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
