"""The mine stage: read matching pairs, split them, find each split's negatives, and write them."""

import itertools
from pathlib import Path

import numpy as np

from kmatch.errors import UserError
from kmatch.formats.paths import find_files
from kmatch.indexes.vectors import unit_vectors
from kmatch.inference.loading import load_encoder
from kmatch.inference.model import DOCUMENT
from kmatch.mining.groups import mine_split
from kmatch.mining.outputs import checked_outputs, write_splits
from kmatch.mining.splits import Splits, read_splits
from kmatch.mining.summary import log_line, log_split
from kmatch.mining.texts import Texts
from kmatch.settings.data import FileSettings
from kmatch.settings.search import MineSettings, ShortlistSettings

_FLAGS = {"train": "input_file", "dev": "dev_file", "test": "test_file"}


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
    outputs = checked_outputs(settings, [*itertools.chain(*files.values()), *held_out])

    texts, splits = read_splits(files, held_out, settings, reading)
    vectors = _embed(texts, splits, settings.shortlist)
    groups = {}
    for split in splits:
        groups[split], passed_over = mine_split(split, splits, texts, settings, vectors)
        log_split(split, groups[split], passed_over)

    write_splits(outputs, groups, texts)
    return {split: outputs[split] for split in groups}


def _embed(texts: Texts, splits: Splits, shortlist: str) -> np.ndarray | None:
    """Returns a unit vector for each text. One that answers any question is a document."""
    model = load_encoder(ShortlistSettings(shortlist=shortlist), precision=None)
    if model is None:
        return None
    log_line("Model", str(model.path))
    strings = np.array(texts.strings, object)
    is_answer = np.isin(np.arange(len(strings)), np.concatenate(list(splits.values()))[:, 1])
    answers = model.embed(strings[is_answer], DOCUMENT)
    vectors = np.empty((len(strings), answers.shape[1]), np.float32)
    vectors[is_answer], vectors[~is_answer] = answers, model.embed(strings[~is_answer])
    return unit_vectors(vectors)
