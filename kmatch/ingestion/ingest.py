"""Writes the data artifact, which has a folder of pairs for each split and a summary."""

import contextlib
import csv
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.data.numbering import number_by_first_row
from kmatch.data.pairs import LEFT_OUT, LabelSchema, Pairs, copy_texts, write_arrays
from kmatch.data.splitting import choose_dev
from kmatch.errors import UserError
from kmatch.ingestion import summary as summaries
from kmatch.ingestion.labels import encode_labels, implied_schema, infer_schema
from kmatch.ingestion.matches import with_mined_negatives
from kmatch.ingestion.sources import Source
from kmatch.ingestion.split_reader import BLANK_LABEL, Layout, LeftOutLog, Split, UsableRows
from kmatch.storage import artifacts
from kmatch.storage.run import SPLITS, Run
from kmatch.tasks import Classification, Ranking, task_for

MAX_GROUP_SIZE = 100_000


def ingest_pairs(source: Source, folder: Path) -> None:
    """Writes the artifact at `folder`, whole or not at all."""
    settings = source.settings
    inputs = [path for paths in source.files.values() for path in paths if path.is_file()]
    manifest = {
        "fingerprint": source.fingerprint,
        "settings": dataclasses.asdict(settings),
        "input_digests": list(map(artifacts.fingerprint, [*inputs, *source.made_from])),
    }
    with (
        artifacts.new_artifact(folder, **manifest) as draft,
        _workspace(draft) as (scratch, log),
    ):
        schema, splits = _read_splits(source, scratch, log)
        labels = splits["train"].labels
        schema = dataclasses.replace(schema, label_range=(labels.min(), labels.max()))
        for name, split in splits.items():
            _write(split, schema, draft / name)
            if name != "train":
                _require_measurable(split, schema, Pairs.open(draft / name))
        artifacts.write_json(draft / artifacts.SUMMARY, summaries.summarize(source, schema, splits))


def ingest_file(source: Source, run: Run, folder: Path) -> dict[str, Any]:
    """Writes one file's pairs to `folder`, with the labels of `run`, and returns their summary."""
    schema = LabelSchema.of(run)
    folder.mkdir(parents=True, exist_ok=True)
    with _workspace(folder) as (scratch, log):
        rows = UsableRows(source, "input", scratch, log, run.data_summary["columns"], schema)
        _require_wrong_answers(rows)
        split = _encode(rows, schema)
        _write(split, schema, folder)
    summary = summaries.summarize_split(split, schema)
    return summary | {"warnings": list(summaries.warn_about_rows(source.description, summary))}


@contextlib.contextmanager
def _workspace(folder: Path) -> Iterator[tuple[Path, LeftOutLog]]:
    """Yields a scratch folder on the same disk as `folder`, and the log of rows left out."""
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        (folder / LEFT_OUT).open("w", encoding="utf-8", newline="") as file,
    ):
        log = csv.writer(file)
        log.writerow(("file", "line", "reason"))
        yield Path(scratch), log.writerow


def _read_splits(
    source: Source, scratch: Path, log: LeftOutLog
) -> tuple[LabelSchema, dict[str, Split]]:
    """Reads the source's files, and splits dev off train if it has no file of its own."""
    settings = source.settings
    rows = {"train": (train := UsableRows(source, "train", scratch, log))}
    if train.layout == Layout.LABELLED:
        schema = infer_schema(
            train.labels,
            task=settings.task,
            positive_label=settings.positive_label,
            has_groups="group" in train.columns,
            blank_labels=train.left_out[BLANK_LABEL],
        )
    else:
        schema = implied_schema(settings.task, settings.positive_label)
    for name in [name for name in source.files if name != "train"]:
        rows[name] = UsableRows(source, name, scratch, log, train.columns, schema)
    if train.layout == Layout.MATCHES:
        rows = with_mined_negatives(rows, source, scratch)
    else:
        for each in rows.values():
            _require_wrong_answers(each)

    splits = {
        name: _encode(each, schema, is_split_off=name not in source.files)
        for name, each in rows.items()
    }
    if "dev" not in splits:
        splits["train"], splits["dev"] = _split_off_dev(
            splits["train"], schema, settings.dev_fraction
        )
    return schema, {name: splits[name] for name in SPLITS if name in splits}


def _require_wrong_answers(rows: UsableRows) -> None:
    """Refuses matching pairs that will not be mined, and triplets with only blank negatives."""
    if rows.layout == Layout.MATCHES:
        raise UserError(
            f"{rows.origins[0]} has two texts but no label column, and scores need wrong answers "
            "too. Add a label or a 'negative' column, or let the mine stage find wrong answers."
        )
    if rows.layout == Layout.TRIPLETS and len(rows.labels.distinct()) < 2:
        raise UserError(
            f"{rows.origins[0]} has no wrong answer in {rows.columns['negative']!r}. Fill that "
            "column, or remove it to train on the matching pairs alone."
        )


def _encode(rows: UsableRows, schema: LabelSchema, is_split_off: bool = False) -> Split:
    """Encodes the rows' labels, and refuses groups that do not suit ranking."""
    if isinstance(task_for(schema), Ranking):
        _, first_rows, sizes = np.unique(rows.hashes[2], return_index=True, return_counts=True)
        if sizes.max() > MAX_GROUP_SIZE:
            raise UserError(
                f"{rows.where(first_rows[sizes.argmax()])}: this query has {sizes.max():,} "
                f"candidates, over the limit of {MAX_GROUP_SIZE:,}. Check `group_column`."
            )
        if (sizes == 1).mean() > 0.5:
            column = rows.columns.get("group", rows.columns["text_a"])
            raise UserError(
                f"{rows.origins[0]}: ranking needs several candidates for a query, but most values "
                f"of {column!r} have one row. Pass `group_column`, or train another `task`."
            )
    keep = np.ones(len(rows), bool) if rows.layout == Layout.LABELLED else rows.distinct_pairs()
    return Split(rows, encode_labels(rows.labels, schema), keep, is_split_off)


def _split_off_dev(train: Split, schema: LabelSchema, fraction: float) -> tuple[Split, Split]:
    labels, task = train.all_labels, task_for(schema)
    classes = labels if isinstance(task, Classification) else None
    if isinstance(task, Ranking):
        classes = labels > labels.min()
    grouped = isinstance(task, Ranking) or "group" in train.rows.columns
    is_dev = choose_dev(train.rows.hashes, classes, fraction, grouped=grouped)
    return (
        Split(train.rows, labels, train.keep & ~is_dev),
        Split(train.rows, labels, train.keep & is_dev, is_split_off=True),
    )


def _require_measurable(split: Split, schema: LabelSchema, pairs: Pairs) -> None:
    name, remedy = str(split.rows.origins[0]), ""
    if split.is_split_off:
        name = f"The dev split of {name}"
        remedy = (
            "Add pairs of the kind that is missing, raise `dev_fraction`, or pass a `dev_file`."
        )
    elif blank := split.rows.left_out[BLANK_LABEL]:
        remedy = f"{blank:,} rows have a blank label: if that means no match, fill it in."
    task_for(schema).require_measurable(pairs, name, remedy)


def _write(split: Split, schema: LabelSchema, folder: Path) -> None:
    copy_texts(split.rows.folder, folder, split.keep)
    groups = np.zeros(len(split), np.int32)
    if isinstance(task_for(schema), Ranking) or "group" in split.rows.columns:
        groups, _ = number_by_first_row(split.group_hashes)
    write_arrays(folder, split.labels, groups, split.rows.lines[split.keep])
