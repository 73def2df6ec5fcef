"""Trains an ordinary run on pairs that kmatch made, with the model flags that the user gave."""

import dataclasses
import json
import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kmatch.backbones.backbone import read_backbone
from kmatch.errors import UserError
from kmatch.formats.paths import find_one_file
from kmatch.mining.lists import RankedList
from kmatch.pipelines import train
from kmatch.pipelines.choose import Request
from kmatch.planning.plan import Plan
from kmatch.settings.data import DataSettings, TableSettings
from kmatch.settings.run import Settings, names, select
from kmatch.settings.search import UnpairedSettings
from kmatch.settings.stages import RunSettings
from kmatch.storage import artifacts
from kmatch.storage.run import Run

_CHARACTERS_PER_TOKEN = 4
_FILES = ("train_file", "dev_file", "test_file")

log = logging.getLogger(__name__)


class PairRun:
    """Sorts a request's flags, and trains on the lists of candidates that it is given.

    Attributes:
        reading: How to read the user's tables.
        effort: How much work training may spend.
        model_flags: The user's flags on the model and its training.
        held_out: The user's files for dev and test, where given.
        matcher: The user's matcher, or the one that suits their backbone, or else sbert.
    """

    def __init__(self, request: Request) -> None:
        self._where, self._given = request.where, request.given
        self.reading = select(TableSettings, self._given).reading
        self.effort = request.where.effort or "normal"
        for name in set(names(DataSettings)) - {*names(TableSettings), *_FILES}:
            if name in request.typed:
                raise UserError(f"`{name}` applies only to labelled pairs.")
        others = {*names(DataSettings), *names(UnpairedSettings), *names(RunSettings)}
        self.model_flags = {name: v for name, v in self._given.items() if name not in others}
        self.train_file: str | None = self._given.get("train_file")
        named = {split: self._given.get(f"{split}_file") for split in ("dev", "test")}
        self.held_out = {s: find_one_file(name, f"{s}_file") for s, name in named.items() if name}
        backbone = self.model_flags.get("backbone")
        implied = "bert" if backbone and read_backbone(backbone).head_labels else "sbert"
        self.matcher: str = self.model_flags.get("matcher", implied)
        typed = {name: v for name, v in request.typed.items() if name in self.model_flags}
        Settings.of(typed, {**self.model_flags, "matcher": self.matcher})  # This checks the flags.

    def network(self, encoder: str, fine_tuning: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the flags of the user's matcher, or those that fine-tune `encoder` by cosine."""
        if self.matcher == "sbert":
            cosine = {"head": "cosine", "loss": "in_batch"}
            return {"matcher": "sbert", "backbone": encoder, **cosine, **fine_tuning}
        return {"matcher": self.matcher, "loss": "listwise"}

    def schedule(self, flags: Mapping[str, Any], lists: list[RankedList]) -> dict[str, Any]:
        """Returns the flags that end a transformer's training once the effort's work is spent."""
        from kmatch.choice.work import LIMITS, Workload  # This imports Keras.

        settings = Settings.of({}, {**flags, **self.model_flags})
        backbone = settings.matcher.tokenizing["backbone"]
        if not backbone or {"epochs", "max_steps"} & self.model_flags.keys():
            return {}
        sizes = [len(each.query) + len(text) for each in lists for text in each.grades]
        tokens = sum(sizes) / len(sizes) / _CHARACTERS_PER_TOKEN
        workload = Workload.of(read_backbone(backbone).encoder, tokens, len(sizes))
        work = LIMITS[self.effort].work
        share = work / workload.training(settings.training.epochs)
        steps = settings.training.epochs * len(sizes) / settings.training.batch_size
        return {"max_steps": max(1, int(share * steps))} if share < 1 else {}

    def train(
        self,
        name: str,
        lists: Mapping[str, Iterable[RankedList]],
        flags: Mapping[str, Any],
        made_from: list[Path],
        run: Run | None = None,
    ) -> Run:
        """Trains on the lists of train and dev, or resumes. The user's flags override `flags`.

        `name` opens the name of the default folder. A `run` is replaced, as if by `overwrite`.
        """
        where = self._where
        if run:
            where = dataclasses.replace(where, run_dir=str(run.root), overwrite=True)
        with tempfile.TemporaryDirectory() as scratch:
            files = {f"{split}_file": f"{scratch}/{split}_pairs.jsonl" for split in lists}
            for path, own in zip(files.values(), lists.values(), strict=True):
                _write_pairs(Path(path), own)
            if where.run_dir is None:
                digest = artifacts.fingerprint(
                    [*map(Path, files.values())], flags, self.model_flags
                )
                where = dataclasses.replace(where, run_dir=f"runs/{name}-{digest[:8]}")
            for file in made_from:
                Run.at(where.run_dir or "").require_outside(file)
            values = {"folds": 0, **flags, **self.model_flags, **files, "task": "ranking"}
            plan = Request(where, {}, values, made_from=tuple(made_from)).plan()
            if plan.settings.training.max_steps == 0:
                log.info(f"Run: {plan.run.root}")
                _store_quietly(plan)
            else:
                train.train(plan)
        return plan.run


def _store_quietly(plan: Plan) -> None:
    """Makes a run that takes no step. Its pairs then decide nothing, so it says nothing of them."""
    everything = logging.getLogger("kmatch")
    level = everything.level
    everything.setLevel(max(level, logging.WARNING))
    try:
        train.train(plan)
    finally:
        everything.setLevel(level)


def _write_pairs(path: Path, lists: Iterable[RankedList]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for group, (query, grades) in enumerate(lists):
            for text, grade in grades.items():
                pair = {"query": query, "candidate": text, "label": grade, "query_id": group}
                print(json.dumps(pair), file=file)
