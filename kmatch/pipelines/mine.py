"""The mine stage: read matching pairs, split them, find each split's negatives, and write them."""

import collections
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from kmatch.errors import UserError
from kmatch.formats.paths import find_files
from kmatch.indexes.vectors import unit_vectors
from kmatch.inference.loading import load_encoder
from kmatch.mining.negatives import Group, Miner, Recipe
from kmatch.mining.reading import MatchReader
from kmatch.mining.splits import Splits, keep_out, split_off
from kmatch.mining.texts import Texts
from kmatch.settings.data import FileSettings
from kmatch.settings.search import DEFAULT_MARGIN, MineSettings, ShortlistSettings
from kmatch.storage.outputs import require_writable
from kmatch.storage.run import SPLITS
from kmatch.tables.table import ROLES
from kmatch.tables.writing import write_table

_FLAGS = {"train": "input_file", "dev": "dev_file", "test": "test_file"}
_FIRST_ROW = re.compile(rb'\{"text_a": ".*", "text_b": ".*", "label": [01], "group": 1\}\n')

log = logging.getLogger(__name__)


def mine(settings: MineSettings, reading: FileSettings) -> dict[str, Path]:
    """Returns the file of each split."""
    if reading.label_column or reading.group_column:
        raise UserError("mine reads only the texts. Remove `label_column` and `group_column`.")
    files = {
        split: find_files(pattern, flag)
        for split, flag in _FLAGS.items()
        if (pattern := getattr(settings, flag)) is not None
    }
    held_out = [
        path for glob in settings.held_out_file for path in find_files(glob, "held_out_file")
    ]
    outputs = _checked_outputs(settings, [*itertools.chain(*files.values()), *held_out])

    texts, splits = _read_splits(files, held_out, settings, reading)
    vectors = _embed(texts, settings.shortlist)
    groups = {split: _mine_split(split, splits, texts, settings, vectors) for split in splits}

    # An earlier dev or test must never be left beside a new train.
    for path in filter(_is_mined, outputs.values()):
        path.unlink()
    for split in groups:
        # JSON Lines, since CSV would put a quote before a text that looks like a formula.
        write_table(outputs[split], list(ROLES), _rows(groups[split], texts), types=list)
    return {split: outputs[split] for split in groups}


def _is_mined(path: Path) -> bool:
    """Whether the file starts as the mine stage starts one, with a row of group 1."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first = file.readline()
    return bool(_FIRST_ROW.fullmatch(first))


def _checked_outputs(settings: MineSettings, inputs: list[Path]) -> dict[str, Path]:
    folder = Path(settings.output_dir).expanduser()
    if folder.exists() and not folder.is_dir():
        raise UserError(f"`output_dir={folder}` is a file. Pass a folder.")
    require_writable(folder, f"`output_dir={folder}`")
    outputs = {split: folder / f"{split}.jsonl" for split in SPLITS}
    existing = [path for path in outputs.values() if path.exists()]
    for path in existing:
        if any(map(path.samefile, inputs)):
            raise UserError(f"{path} is an input, and would be lost. Pass another `output_dir`.")
    if existing and not settings.overwrite:
        raise UserError(
            f"{folder} already has {', '.join(path.name for path in existing)}. "
            "Pass `overwrite=True`, or another `output_dir`."
        )
    return outputs


def _read_splits(
    files: dict[str, list[Path]],
    held_out: list[Path],
    settings: MineSettings,
    reading: FileSettings,
) -> tuple[Texts, Splits]:
    reader = MatchReader(reading)
    matches = {split: reader.matches(paths) for split, paths in files.items()}
    queries = reader.queries(held_out)
    _say("Columns", ", ".join(f"{role} = {name}" for role, name in reader.columns.items()))

    texts = Texts(itertools.chain(*matches.values()), settings.near_copy)
    given = {split: texts.pairs(found) for split, found in matches.items()}
    kept = keep_out(texts, given, queries)
    count = sum(map(len, kept.values()))
    reader.left_out["held-out query"] = sum(map(len, given.values())) - count
    _say("Pairs", f"{count:,}{_reasons('left out', reader.left_out)}")
    splits = split_off(texts, kept, settings)
    return texts, {split: splits[split] for split in SPLITS if split in splits}


def _embed(texts: Texts, shortlist: str) -> np.ndarray | None:
    model = load_encoder(ShortlistSettings(shortlist=shortlist), precision=None)
    if model is None:
        return None
    _say("Model", str(model.path))
    return unit_vectors(model.embed(texts.strings))


def _mine_split(
    split: str,
    splits: Splits,
    texts: Texts,
    settings: MineSettings,
    vectors: np.ndarray | None,
) -> list[Group]:
    """A split sees itself and the splits before it: train sees nothing of dev or test."""
    margin = DEFAULT_MARGIN if settings.margin is None else settings.margin
    recipe = Recipe(settings.negatives, settings.random_negatives, settings.seed, margin)
    if split != "train":  # A margin would take away just the candidates that the model gets wrong.
        recipe = Recipe(settings.eval_negatives, 0, settings.seed)
    visible = list(splits.values())[: list(splits).index(split) + 1]
    miner = Miner(texts, np.concatenate(visible), recipe, vectors)
    total = len(np.unique(splits[split][:, 0]))
    found = miner.groups(splits[split])
    groups = list(tqdm(found, split, total, unit=" questions", leave=False, disable=None, delay=2))

    hard, random = sum(len(g.hard) for g in groups), sum(len(g.random) for g in groups)
    _say(
        split.capitalize(),
        f"{total:,} questions, {len(splits[split]):,} right answers, {hard:,} hard and {random:,} "
        f"random negatives{_reasons('passed over', miner.passed_over)}",
    )
    bare = sum(not (group.hard or group.random) for group in groups)
    if bare > total / 2:
        or_margin = "" if vectors is None else " or lower `margin`"
        raise UserError(
            f"{bare:,} of the {total:,} questions in {split} have no negative. Add pairs with "
            f"other answers, or raise `near_copy{or_margin}`."
        )
    if bare:
        _say("Warning", f"{bare:,} of the questions in {split} have no negative.")
    return groups


def _rows(groups: list[Group], texts: Texts) -> Iterator[list[Any]]:
    for number, group in enumerate(groups, 1):
        labels = dict.fromkeys(group.hard + group.random, 0) | dict.fromkeys(group.right, 1)
        for answer in sorted(labels):  # So that a row's place says nothing of its label.
            yield [texts.strings[group.question], texts.strings[answer], labels[answer], number]


def _reasons(verb: str, counts: collections.Counter[str]) -> str:
    parts = [f"{n:,} ({why})" for why, n in counts.most_common() if n]
    return f"; {verb} {', '.join(parts)}" if parts else ""


def _say(heading: str, text: str) -> None:
    log.info("%-9s%s", f"{heading}:", text)
