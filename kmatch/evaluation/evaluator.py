"""Measuring a run's best checkpoint on a split or on a file."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.errors import UserError
from kmatch.evaluation.baselines import against_baseline
from kmatch.evaluation.checkpoint import open_best
from kmatch.evaluation.labelled_file import evaluation_name, read_labelled_file
from kmatch.evaluation.scoring import Scorer, served_logits
from kmatch.evaluation.summaries import describe_cuts
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.ingestion.sources import Source
from kmatch.storage import artifacts, results
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Ranking
from kmatch.tokenization.vocabulary import Vocabulary

MOST_MISTAKES = 100

log = logging.getLogger(__name__)


class Evaluator:
    """Scores labelled pairs with a run's best checkpoint, and stores the results in the run.

    Each public method writes metrics, predictions and mistakes, and returns their folder.

    Args:
        run: The run to evaluate.
        precision: The precision to compute in.
        ranking_queries: Which queries the ranking metrics count, if not the same as in training.
        in_int8: For that precision, what gives the logits that an export would serve.
    """

    def __init__(
        self,
        run: Run,
        precision: str = "float32",
        ranking_queries: str | None = None,
        in_int8: Callable[[Pairs], np.ndarray] | None = None,
    ) -> None:
        self.run, self._in_int8 = run, in_int8
        matcher, self.task, notes, self._blend = open_best(run, "float32" if in_int8 else precision)
        if ranking_queries:
            if not isinstance(self.task, Ranking):
                raise UserError(f"`ranking_queries` does not apply to {self.task.name}.")
            if ranking_queries == self.task.ranking_queries:
                ranking_queries = None
            else:
                self.task = dataclasses.replace(self.task, ranking_queries=ranking_queries)
        self.scorer = Scorer(matcher)
        self._unreadable = UnreadableRule.of(Vocabulary.load(run.tokens), self.task)
        precision = precision if in_int8 else matcher.dtype_policy.name  # This resolves `auto`.
        self._suffix = results.variant_suffix(precision, ranking_queries)
        self._manifest = {
            "step": notes["step"],
            "precision": precision,
            "ranking_queries": ranking_queries,
        }

    def evaluate_split(self, split: str) -> Path:
        pairs = Pairs.open(results.require_split(self.run, split))
        remedy = "Pass an `input_file` with both pairs that match and pairs that do not."
        self.task.require_measurable(pairs, f"The {split} split of {self.run.root}", remedy)
        folder = self.run.evaluation_of(split + self._suffix)
        with artifacts.new_artifact(folder, split=split, **self._manifest) as draft:
            files = self.run.data_summary["splits"][split]["files"]
            self._write(pairs, files, self.run.tokens_of(split), draft)
        return folder

    def evaluate_file(self, source: Source) -> Path:
        # This imports TensorFlow, which evaluating a split on JAX must do without.
        from kmatch.tokenization.token_files import load_tokenizer, tokenize_split

        folder = results.file_evaluation(self.run, evaluation_name(source) + self._suffix)
        with artifacts.new_artifact(folder, source=source.description, **self._manifest) as draft:
            data, tokens = results.file_inputs(draft)
            pairs, summary = read_labelled_file(source, self.run, data)
            self.task.require_measurable(pairs, source.description)
            tokenizer = load_tokenizer(self.run.tokens)
            cut_share = tokenize_split(tokenizer, pairs, tokens)["truncated_share"]
            if cut := round(2 * len(pairs) * cut_share):
                log.warning(describe_cuts(cut, "text", tokenizer.max_length))
            self._write(pairs, summary["files"], tokens, draft)
            results.write_file_summary(draft, summary)
        return folder

    def _write(self, pairs: Pairs, files: dict[str, int], tokens: Path, folder: Path) -> None:
        """Scores the pairs and writes the results. `files` has each file's number of pairs."""
        if self._in_int8:
            logits = self._in_int8(pairs)
        else:
            stored = Tokens.open(tokens)
            logits = self.scorer.logits(stored)
            logits = served_logits(logits, pairs, stored, self._blend, self._unreadable)
        outputs = self.task.outputs(logits)
        names, ends = list(files), np.cumsum(list(files.values()))

        def records(rows: np.ndarray) -> Iterator[results.Row]:
            for row, origin in zip(rows, ends.searchsorted(rows, "right"), strict=True):
                file = {"file": names[origin]} if len(names) > 1 else {}
                yield file | self._record(pairs, outputs, row)

        metrics = self.task.metrics(pairs, outputs)
        metrics |= against_baseline(self.run, self.task, pairs, outputs)
        wrongness = self.task.wrongness(pairs, outputs)
        worst = np.argsort(-wrongness, kind="stable")[:MOST_MISTAKES]
        mistakes = records(worst[wrongness[worst] > 0])
        results.write_results(folder, metrics, records(np.arange(len(pairs))), mistakes)

    def _record(self, pairs: Pairs, outputs: dict[str, np.ndarray], row: int) -> dict[str, Any]:
        """Returns the line of the predictions file for the pair at `row`."""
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
