"""Writes the mine stage's output, which is a labelled JSON Lines file for each split."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.mining.negatives import Group
from kmatch.mining.texts import Texts
from kmatch.settings.search import MineSettings
from kmatch.storage.outputs import require_writable
from kmatch.storage.run import SPLITS
from kmatch.tables.table import ROLES
from kmatch.tables.writing import write_table

_FIRST_ROW = re.compile(rb'\{"text_a": ".*", "text_b": ".*", "label": [01], "group": 1\}\n')


def checked_outputs(settings: MineSettings, inputs: list[Path]) -> dict[str, Path]:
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


def write_splits(
    outputs: Mapping[str, Path], groups: Mapping[str, list[Group]], texts: Texts
) -> None:
    """Writes each split's groups to its file in `outputs`, replacing an earlier mining's files."""
    # An earlier dev or test must never be left beside a new train.
    for path in filter(_is_mined, outputs.values()):
        path.unlink()
    for split in groups:
        # CSV would put a quote before a text that looks like a formula, so this is JSON Lines.
        write_table(outputs[split], list(ROLES), _rows(groups[split], texts), types=list)


def _is_mined(path: Path) -> bool:
    """Returns whether the file starts as the mine stage starts one, with a row of group 1."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first = file.readline()
    return bool(_FIRST_ROW.fullmatch(first))


def _rows(groups: list[Group], texts: Texts) -> Iterator[list[Any]]:
    for number, group in enumerate(groups, 1):
        labels = dict.fromkeys(group.hard + group.random, 0) | dict.fromkeys(group.right, 1)
        for answer in sorted(labels):  # Sorting keeps a row's position from revealing its label.
            yield [texts.strings[group.question], texts.strings[answer], labels[answer], number]
