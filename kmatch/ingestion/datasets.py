"""Describes the public datasets that `--dataset` names: their files and their columns."""

import dataclasses
import itertools
from collections.abc import Callable
from pathlib import Path

from kmatch.errors import UserError
from kmatch.formats.files import Origin, read_lines
from kmatch.settings.data import DataSettings, FileSettings
from kmatch.tables.table import Table, open_table

TRECQA_FILES = {"text_a": "a.toks", "text_b": "b.toks", "label": "sim.txt", "group": "id.txt"}


def _with_names(table: Table, *names: str) -> Table:
    sample = [row + [""] * (len(names) - len(row)) for row in table.sample]
    return dataclasses.replace(table, names=list(names), has_header=True, sample=sample)


def _open_quora(path: Path, settings: FileSettings) -> Table:
    """Opens a Quora file, which has no header.

    Three columns are text, text and label. Otherwise they are label, text, text and id, as in Wang
    et al.'s release.
    """
    table = open_table(path, dataclasses.replace(settings, header="no"))
    if len(table.names) == 3:
        return _with_names(table, "question1", "question2", "label")
    return _with_names(table, "label", "question1", "question2", "id")


def _open_stsb(path: Path, settings: FileSettings) -> Table:
    """Opens an STS-B file, in which only some rows have the last two columns."""
    table = open_table(path, dataclasses.replace(settings, header="no"))
    names = ("genre", "file", "year", "id", "score", "sentence1", "sentence2", "source1", "source2")
    return _with_names(table, *names)


def _open_trecqa(folder: Path, settings: FileSettings) -> Table:
    """Opens a TrecQA split, which is a folder with a file for each column."""
    files = (read_lines(folder / name, settings.encoding) for name in TRECQA_FILES.values())
    columns = [[line.strip() for line in lines] for lines in files]
    if len(set(map(len, columns))) > 1:
        names = ", ".join(TRECQA_FILES.values())
        raise UserError(f"{folder}: {names} must have as many lines as each other. Copy it again.")
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Table(Origin(folder), list(TRECQA_FILES), True, rows[:1], enumerate(rows, 1))


@dataclasses.dataclass(frozen=True)
class Dataset:
    """`files` gives each split's possible names, best first. Any of them may end in `.gz`."""

    task: str
    files: dict[str, list[str]]
    label_column: str | None = None
    ignore_label: tuple[str, ...] = ()
    open_table: Callable[[Path, FileSettings], Table] = open_table


def _named(*patterns: str) -> dict[str, list[str]]:
    splits = ("train", "dev", "test")
    return {split: [pattern.format(split) for pattern in patterns] for split in splits}


def _layout(settings: DataSettings) -> Dataset:
    match settings.dataset:
        case "wikiqa":  # The papers use the tokenised `.txt` files.
            return Dataset("ranking", _named("WikiQA-{}.txt", "WikiQA-{}.tsv"))
        case "trecqa":
            judged, _, train = (settings.dataset_variant or "raw").partition("-")
            files = _named(judged + "-{}") | {"train": [train or "train-all"]}
            return Dataset("ranking", files, open_table=_open_trecqa)
        case "sick":
            files = {
                "train": ["SICK_train.txt"],
                "dev": ["SICK_trial.txt"],
                "test": ["SICK_test_annotated.txt"],
            }
            label = "relatedness_score" if settings.task == "regression" else "entailment_judgment"
            return Dataset("classification", files, label_column=label)
        case "snli":  # `-` marks a pair on which the annotators did not agree.
            files = _named("snli_1.0_{}.jsonl", "snli_1.0_{}.txt", "{}_sample.jsonl")
            return Dataset("classification", files, ignore_label=("-",))
        case "scitail":
            stem = "scitail_1.0_{}"
            files = _named(f"{stem}.jsonl", f"snli_format/{stem}.txt", f"{stem}.txt", f"{stem}.tsv")
            return Dataset("classification", files)
        case "quora":
            files = _named("{}.tsv", "{}_sample.tsv")
            return Dataset("classification", files, open_table=_open_quora)
        case _:
            return Dataset("regression", _named("sts-{}.csv"), open_table=_open_stsb)


def find_dataset(settings: DataSettings) -> tuple[Dataset, dict[str, Path], DataSettings]:
    """Returns the dataset, its file for each split, and `settings` with its columns and task."""
    dataset = _layout(settings)
    root = Path(settings.data_dir or "").expanduser()
    if not root.is_dir():
        raise UserError(f"`data_dir={root}` is not a folder.")
    paths = {}
    for split, names in dataset.files.items():
        choices = itertools.product((root, root / str(settings.dataset)), names, ("", ".gz"))
        candidates = (folder / (name + ending) for folder, name, ending in choices)
        if path := next(filter(Path.exists, candidates), None):
            paths[split] = path
        elif split != "test":
            raise UserError(
                f"{root} has no {split} file for `dataset={settings.dataset}`: expected "
                f"{' or '.join(names)}. Point `data_dir` at the unpacked release."
            )
    implied = dataclasses.replace(
        settings,
        task=settings.task or dataset.task,
        label_column=settings.label_column or dataset.label_column,
        ignore_label=(*settings.ignore_label, *dataset.ignore_label),
    )
    return dataset, paths, implied
