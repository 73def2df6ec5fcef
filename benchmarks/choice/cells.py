"""Cuts public datasets down to what users bring: a few hundred labels in a plain CSV file."""

import csv
import gzip
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Row = tuple[str, str, str]  # Two texts and a label.
MOST_TEST_PAIRS = 1500


class Dataset(NamedTuple):
    kind: str
    metric: str
    files: dict[str, str]  # The paths of train, dev and test, below the data folder.
    row: Callable[[list[str]], Row]  # Picks the two texts and the label from a line's cells.
    has_header: bool = False
    is_english: bool = True


def _product(cells: list[str]) -> Row:
    """Joins each side's three columns with spaces."""
    return " ".join(filter(None, cells[:3])), " ".join(filter(None, cells[3:6])), cells[6]


def _columns(a: int, b: int, label: int) -> Callable[[list[str]], Row]:
    return lambda cells: (cells[a], cells[b], cells[label])


def _files(pattern: str, *names: str) -> dict[str, str]:
    splits = ("train", "dev", "test")
    return dict(zip(splits, map(pattern.format, names or splits), strict=True))


_PLAIN = _columns(0, 1, 2)
DATASETS = {
    "wikiqa": Dataset("ranking", "map", _files("wikiqa/WikiQA-{}.txt"), _PLAIN),
    "quora": Dataset(
        "paraphrase",
        "accuracy",
        _files("quora/{}", "train_sample.tsv.gz", "dev.tsv", "test.tsv"),
        _PLAIN,
    ),
    "sick": Dataset(
        "entailment",
        "accuracy",
        _files("sick/SICK_{}.txt", "train", "trial", "test_annotated"),
        _columns(1, 2, 4),
        has_header=True,
    ),
    "abt-buy": Dataset("products", "f1", _files("abt-buy/{}.csv.gz"), _product, has_header=True),
    "amazon-google": Dataset(
        "products", "f1", _files("amazon-google/{}.csv.gz"), _product, has_header=True
    ),
    "stsb": Dataset("regression", "spearman", _files("stsb/sts-{}.csv"), _columns(5, 6, 4)),
    # AFQMC's test labels are not public, so its dev set is the test, and train lends a dev set.
    "afqmc": Dataset(
        "Chinese",
        "accuracy",
        _files("afqmc/{}.txt", "train", "train", "dev"),
        _PLAIN,
        is_english=False,
    ),
    "stsb-de": Dataset(
        "German", "spearman", _files("stsb-de/{}.csv.gz"), _PLAIN, has_header=True, is_english=False
    ),
}


def sample(data_dir: Path, name: str, split: str, count: int | None) -> list[Row]:
    """Returns up to `count` random rows. Ranking takes whole queries that have a right answer."""
    dataset = DATASETS[name]
    path = data_dir / dataset.files[split]
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        is_csv = path.name.endswith(".csv.gz")
        lines = csv.reader(file) if is_csv else (line.rstrip("\n").split("\t") for line in file)
        rows = list(map(dataset.row, list(lines)[dataset.has_header :]))
    units: dict[object, list[Row]] = {}
    for number, row in enumerate(rows):
        units.setdefault(row[0] if dataset.kind == "ranking" else number, []).append(row)
    kept = list(units.values())
    if dataset.kind == "ranking":
        kept = [unit for unit in kept if any(label == "1" for *_, label in unit)]
    random.Random(0).shuffle(kept)
    chosen: list[Row] = []
    for unit in kept[:: -1 if split == "dev" else 1]:  # Train and dev may share a file.
        if count and len(chosen) + len(unit) > count:
            break
        chosen += unit
    return chosen


def write(rows: list[Row], name: str, path: Path) -> Path:
    table: list[tuple[object, ...]] = [("text_a", "text_b", "label"), *rows]
    if DATASETS[name].kind == "ranking":  # A column of ids says that the rows are ranked by query.
        ids: dict[str, int] = {}
        table = [("question_id", "question", "answer", "label")]
        table += [(ids.setdefault(row[0], len(ids)), *row) for row in rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(table)
    return path
