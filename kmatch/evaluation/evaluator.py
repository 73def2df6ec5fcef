"""Measuring a run's best checkpoint on a split or on a file."""

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.errors import UserError
from kmatch.evaluation.baselines import baseline_metrics
from kmatch.evaluation.checkpoint import open_best
from kmatch.evaluation.scoring import Scorer
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.ingestion.ingest import ingest_file
from kmatch.ingestion.sources import Source
from kmatch.ingestion.summary import describe_file
from kmatch.storage import artifacts
from kmatch.storage.results import (
    METRICS,
    MISTAKES,
    PREDICTIONS,
    folder_name,
    require_split,
    variant_suffix,
)
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Ranking
from kmatch.tokenization.vocabulary import Vocabulary

MOST_MISTAKES = 100

log = logging.getLogger(__name__)


class Evaluator:
    """Each method writes metrics, predictions and mistakes, and returns their folder."""

    def __init__(
        self, run: Run, precision: str = "float32", ranking_queries: str | None = None
    ) -> None:
        self.run = run
        matcher, self.task, notes = open_best(run, precision)
        if ranking_queries:
            if not isinstance(self.task, Ranking):
                raise UserError(f"`ranking_queries` does not apply to {self.task.name}.")
            if ranking_queries == self.task.ranking_queries:
                ranking_queries = None
            else:
                self.task = dataclasses.replace(self.task, ranking_queries=ranking_queries)
        self.scorer = Scorer(matcher)
        self._unreadable = UnreadableRule.of(Vocabulary.load(run.tokens), self.task)
        precision = matcher.dtype_policy.name  # What `auto` stands for here.
        self._suffix = variant_suffix(precision, ranking_queries)
        self._manifest = {
            "step": notes["step"],
            "precision": precision,
            "ranking_queries": ranking_queries,
        }

    def evaluate_split(self, split: str) -> Path:
        pairs = Pairs.open(require_split(self.run, split))
        remedy = "Pass an `input_file` with both pairs that match and pairs that do not."
        self.task.require_measurable(pairs, f"The {split} split of {self.run.root}", remedy)
        folder = self.run.evaluation_of(split + self._suffix)
        with artifacts.new_artifact(folder, split=split, **self._manifest) as draft:
            files = self.run.data_summary["splits"][split]["files"]
            self._write(pairs, files, self.run.tokens_of(split), draft)
        return folder

    def evaluate_file(self, source: Source) -> Path:
        from kmatch.tokenization.token_files import (
            load_tokenizer,  # Imports TensorFlow.
            tokenize_split,  # Imports TensorFlow.
        )

        folder = self.run.file_evaluations / (
            folder_name(source.files["input"][0], source.fingerprint) + self._suffix
        )
        with artifacts.new_artifact(folder, source=source.description, **self._manifest) as draft:
            summary = ingest_file(source, self.run, draft / "data")
            log.info("%s", describe_file(source.description, summary))
            pairs = Pairs.open(draft / "data")
            self.task.require_measurable(pairs, source.description)
            tokenize_split(load_tokenizer(self.run.tokens), pairs, draft / "tokens")
            self._write(pairs, summary["files"], draft / "tokens", draft)
            artifacts.write_json(draft / artifacts.SUMMARY, summary)
        return folder

    def _write(self, pairs: Pairs, files: dict[str, int], tokens: Path, folder: Path) -> None:
        """`files` gives the number of pairs from each file, in order."""
        outputs = self.task.outputs(self.scorer.logits(Tokens.open(tokens), self._unreadable))
        wrongness = self.task.wrongness(pairs, outputs)
        worst = np.argsort(-wrongness, kind="stable")[:MOST_MISTAKES]
        metrics = self.task.metrics(pairs, outputs) | baseline_metrics(self.run, self.task, pairs)
        artifacts.write_json(folder / METRICS, metrics)
        names, ends = list(files), np.cumsum(list(files.values()))
        chosen = {PREDICTIONS: np.arange(len(pairs)), MISTAKES: worst[wrongness[worst] > 0]}
        for name, rows in chosen.items():
            with (folder / name).open("w", encoding="utf-8") as file:
                for row, origin in zip(rows, ends.searchsorted(rows, "right"), strict=True):
                    record = {"file": names[origin]} if len(names) > 1 else {}
                    record |= self._record(pairs, outputs, row)
                    print(json.dumps(record, ensure_ascii=False), file=file)

    def _record(self, pairs: Pairs, outputs: dict[str, np.ndarray], row: int) -> dict[str, Any]:
        text_a, text_b = pairs.texts(row)
        record: dict[str, Any] = {
            "line": int(pairs.lines[row]),
            "text_a": text_a,
            "text_b": text_b,
            "label": float(pairs.labels[row]),
            "score": float(outputs["score"][row]),
        }
        if isinstance(self.task, Ranking):
            record["group"] = int(pairs.groups[row])
        if isinstance(self.task, Classification):
            classes, probabilities = self.task.classes, outputs["probabilities"][row].tolist()
            record["label"] = classes[int(pairs.labels[row])]
            record["predicted_label"] = classes[outputs["class_index"][row]]
            record["probabilities"] = dict(zip(classes, probabilities, strict=True))
        return record
