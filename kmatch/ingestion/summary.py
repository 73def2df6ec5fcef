"""Builds the data's `summary.json` with its warnings, and describes it for the log."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kmatch.data.pairs import LEFT_OUT, LabelSchema
from kmatch.data.splitting import pair_hashes
from kmatch.formats.cells import quoted
from kmatch.ingestion.sources import Source
from kmatch.ingestion.split_reader import (
    ALSO_RIGHT,
    HELD_OUT,
    IGNORED_LABEL,
    REPEATED,
    Layout,
    Split,
)
from kmatch.ingestion.typos import RARE_ROWS
from kmatch.tables.flagged import not_used
from kmatch.tables.table import ABOVE_TABLE, EMPTY_ROW, REPEATED_HEADER
from kmatch.tasks import Classification, Ranking, task_for

TRUSTED_DEV_PAIRS = 200
TRUSTED_DEV_QUERIES = 50
NOTABLE_OVERLAP = 0.01
_HARMLESS_REASONS = {
    *(ABOVE_TABLE, EMPTY_ROW, REPEATED_HEADER),
    *(IGNORED_LABEL, REPEATED, HELD_OUT, ALSO_RIGHT),
}


def summarize(source: Source, schema: LabelSchema, splits: dict[str, Split]) -> dict[str, Any]:
    train = splits["train"]
    summary = {
        "source": source.description,
        **dataclasses.asdict(schema),
        "columns": train.rows.columns,
        "unused_columns": train.rows.unused_columns,
        "splits": {name: summarize_split(split, schema) for name, split in splits.items()},
        "overlaps": {
            name: _overlap(split, train) for name, split in splits.items() if split is not train
        },
    }
    return summary | {"warnings": list(_warn(summary))}


def summarize_split(split: Split, schema: LabelSchema) -> dict[str, Any]:
    rows, labels, task = split.rows, split.labels, task_for(schema)
    kept_by_file = np.split(split.keep, rows.starts[1:])
    summary: dict[str, Any] = {
        "pairs": len(split),
        "files": {
            str(origin.path): int(kept.sum())
            for origin, kept in zip(rows.origins, kept_by_file, strict=True)
        },
        "columns": rows.columns,
        "unused_columns": rows.unused_columns,
        "split_off_train": split.is_split_off,
        # Train answers for the files that both came from.
        "left_out": {} if split.is_split_off else dict(rows.left_out),
        "rows_with_extra_cells": 0 if split.is_split_off else rows.rows_with_extra_cells,
    }
    if rows.layout == Layout.MATCHES:
        summary["mined_negatives"] = int((labels == 0).sum())
    if isinstance(task, Classification):
        counts = np.bincount(labels.astype(np.int64), minlength=len(schema.labels))
        summary["label_counts"] = dict(zip(schema.labels, counts.tolist(), strict=True))
    if isinstance(task, Ranking):
        groups = split.group_hashes
        summary["queries"] = len(_distinct(groups))
        summary["answerable_queries"] = len(_distinct(groups[labels > 0]))
        wordings = len(_distinct(groups * np.uint64(3) + split.hashes_a))
        summary["extra_query_texts"] = wordings - summary["queries"]
    return summary


def _distinct(hashes: np.ndarray) -> np.ndarray:
    """Returns the sorted distinct hashes, faster and in less memory than `np.unique` does."""
    ordered = np.sort(hashes)
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))


def _overlap(split: Split, train: Split) -> dict[str, int]:
    """Counts the split's pairs, and its distinct texts on each side, that are also in train."""

    def count_shared(hashes: np.ndarray, train_hashes: np.ndarray) -> int:
        known = np.sort(train_hashes)
        return int((known.take(known.searchsorted(hashes), mode="clip") == hashes).sum())

    return {
        "pairs": count_shared(
            pair_hashes(split.hashes_a, split.hashes_b), pair_hashes(train.hashes_a, train.hashes_b)
        ),
        "texts_a": count_shared(_distinct(split.hashes_a), train.hashes_a),
        "texts_b": count_shared(_distinct(split.hashes_b), train.hashes_b),
    }


def warn_about_rows(name: str, split: dict[str, Any]) -> Iterator[str]:
    lost = sum(n for reason, n in split["left_out"].items() if reason not in _HARMLESS_REASONS)
    if lost:
        yield f"{name}: left out {_count(lost, 'row')} with a blank cell; see {LEFT_OUT}."
    if long_rows := split["rows_with_extra_cells"]:
        yield f"{name}: ignored the cells beyond the last column in {_count(long_rows, 'row')}."
    if split.get("extra_query_texts"):
        yield f"{name}: some groups hold more than one query text. Check `group_column`."


def _warn(summary: dict[str, Any]) -> Iterator[str]:
    splits = summary["splits"]
    for name, split in splits.items():
        yield from warn_about_rows(name, split)
    for name, overlap in summary["overlaps"].items():
        if overlap["pairs"] > NOTABLE_OVERLAP * splits[name]["pairs"]:
            yield (
                f"train also has {overlap['pairs']:,} of {name}'s {splits[name]['pairs']:,} pairs, "
                f"so {name} scores may be too high."
            )
    train, dev = splits["train"], splits["dev"]
    rare = [label for label, n in train.get("label_counts", {}).items() if n < RARE_ROWS]
    if rare:
        shown = ", ".join(map(quoted, rare[:5]))
        yield f"fewer than {RARE_ROWS} training pairs have the label {shown}."
    if dev["split_off_train"] and summary["overlaps"]["dev"]["texts_a"]:
        yield "there are too few separate queries to hold some out, so dev shares them with train."
    if dev.get("answerable_queries", TRUSTED_DEV_QUERIES) < TRUSTED_DEV_QUERIES:
        size = _count(dev["answerable_queries"], "answerable query", "answerable queries")
        yield f"dev has only {size}: too few to trust its scores."
    elif dev["pairs"] < TRUSTED_DEV_PAIRS:
        yield f"dev has only {_count(dev['pairs'], 'pair')}: too few to trust its scores."


def describe(summary: Mapping[str, Any]) -> str:
    """Returns a few lines that tell the user how the files were read."""
    lines = [("Task", _describe_task(summary))]
    for name, split in summary["splits"].items():
        lines.append((name.capitalize(), describe_split(split, summary["overlaps"].get(name))))
    return _report(summary["source"], summary, lines)


def describe_file(source: str, summary: dict[str, Any]) -> str:
    """Returns a few lines that tell the user how a file to evaluate on was read."""
    return _report(source, summary, [("Rows", describe_split(summary))])


def _report(source: str, summary: Mapping[str, Any], lines: list[tuple[str, str]]) -> str:
    columns = ", ".join(f"{role} = {name}" for role, name in summary["columns"].items())
    columns += not_used(summary.get("unused_columns", []))
    lines = [("Data", source), ("Columns", columns), *lines]
    lines += [("Warning", warning) for warning in summary["warnings"]]
    return "\n".join(f"{heading + ':':9}{text}" for heading, text in lines)


def describe_split(split: Mapping[str, Any], overlap: dict[str, int] | None = None) -> str:
    text = _count(split["pairs"], "pair")
    if "queries" in split:
        queries = _count(split["queries"], "query", "queries")
        text += f", {queries} ({split['answerable_queries']:,} with a right answer)"
    if split["split_off_train"]:
        text += ", split off train"
    if split["left_out"]:
        reasons = (f"{count:,} ({reason})" for reason, count in split["left_out"].items())
        text += f"; left out {', '.join(reasons)}"
    if overlap and any(overlap.values()):
        text += (
            f"; shared with train: {_count(overlap['pairs'], 'pair')}, "
            f"{overlap['texts_a']:,} text_a, {overlap['texts_b']:,} text_b"
        )
    if mined := split.get("mined_negatives"):
        if not split["split_off_train"]:
            text += ". The file has no labels, so every row counts as a match"
        text += f". BM25 and random draws gave {_count(mined, 'wrong answer')}, all unchecked."
    return text


def _describe_task(summary: Mapping[str, Any]) -> str:
    task, labels, positive = summary["task"], summary["labels"], summary["positive_label"]
    if not labels:
        low, high = summary["label_range"]
        return f"{task}, labels from {low:g} to {high:g}"
    shown = ", ".join(labels[:8]) + (f" and {len(labels) - 8} more" if len(labels) > 8 else "")
    return f"{task}, labels {shown}" + (f" (a match is {positive})" if positive else "")


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
