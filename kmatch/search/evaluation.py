"""Measuring how a run answers from a whole FAQ, and how often it answers when it should not."""

import collections
import json
import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # Loads a submodule on its first use, which keeps this import cheap.

from kmatch import artifacts
from kmatch.artifacts import Run
from kmatch.data.cells import folded
from kmatch.data.indexes import BM25Index
from kmatch.data.ingest import ingest_file
from kmatch.data.pairs import Pairs
from kmatch.data.sources import Source
from kmatch.data.summary import describe_file
from kmatch.errors import UserError
from kmatch.evaluation import results
from kmatch.evaluation.describing import describe_faq
from kmatch.evaluation.tasks import task_from_dict
from kmatch.search.cutoff import choose_cutoff, results_folder
from kmatch.search.faq import FAQ
from kmatch.settings.search import FALSE_ANSWER_RATE

log = logging.getLogger(__name__)


class FAQEvaluator:
    """Each method writes metrics and predictions, and returns their folder.

    The cut-off always comes from dev, for `rate` or else for the rate that was last asked for.
    `answers` has one for each candidate: entries that share an answer are right together.
    """

    def __init__(self, run: Run, faq: FAQ, answers: list[str] | None, rate: float | None) -> None:
        self.run, self.faq, self.folder = run, faq, results_folder(run, faq)
        self._task = task_from_dict(artifacts.read_notes(run.best_checkpoint)["task"])
        self._equals = _equal_entries(faq, answers)
        stored = artifacts.read_optional_json(self.folder / "dev" / results.METRICS)
        self.rate = rate or stored.get("target_false_answer_rate", FALSE_ANSWER_RATE)
        if stored.get("target_false_answer_rate") == self.rate:
            faq.cutoff = stored["cutoff"]

    def evaluate_split(self, split: str) -> Path:
        return self._evaluate(split, Pairs.open(results.require_split(self.run, split)))

    def evaluate_file(self, source: Source) -> Path:
        with tempfile.TemporaryDirectory() as scratch:
            summary = ingest_file(source, self.run.data, Path(scratch))
            log.info("%s", describe_file(source.description, summary))
            return self._evaluate(results.folder_name(source), Pairs.open(Path(scratch)))

    def _evaluate(self, name: str, pairs: Pairs) -> Path:
        faq = self.faq
        right, total = self._right_entries(name, pairs)
        if name != "dev" and faq.cutoff is None:
            log.info("%s", describe_faq(self.evaluate_split("dev")))
        records = self._rank(right)
        wrong_scores = np.array([record["best_wrong_score"] for record in records])
        if name == "dev":
            faq.cutoff = choose_cutoff(wrong_scores, self.rate)
        for record in records:
            record["answered"] = record["score"] >= faq.cutoff
        false_answers = scipy.stats.binomtest(int((wrong_scores >= faq.cutoff).sum()), len(right))
        low, high = false_answers.proportion_ci(method="wilson")
        metrics = self._shares(records) | {
            "cutoff": faq.cutoff,
            "target_false_answer_rate": self.rate,
            "false_answer_rate": float(false_answers.statistic),
            "false_answer_rate_low": float(low),
            "false_answer_rate_high": float(high),
            "queries": len(right),
            "total_queries": total,
            "queries_in_train": self._count_in_train(right),
            "candidates": len(faq.distinct),
            "top_k": faq.top_k,
        }
        manifest = {"fingerprint": faq.fingerprint, "precision": faq.model.metadata["precision"]}
        with artifacts.new_artifact(self.folder / name, **manifest) as draft:
            artifacts.write_json(draft / results.METRICS, metrics)
            lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            (draft / results.PREDICTIONS).write_text("".join(lines), "utf-8", "backslashreplace")
        return self.folder / name

    def _right_entries(self, name: str, pairs: Pairs) -> tuple[dict[str, list[int]], int]:
        """The queries that have any, with their positions, and the count of all queries."""
        texts = list(map(pairs.texts, range(len(pairs))))
        matches = [texts[row] for row in np.flatnonzero(self._task.is_positive(pairs.labels))]
        # The entries are text_a only if the model is symmetric, or its user allowed the swap.
        hits = [sum(folded(pair[side]) in self._equals for pair in matches) for side in (0, 1)]
        asked, entry = (1, 0) if hits[0] > hits[1] else (0, 1)
        right: dict[str, set[int]] = collections.defaultdict(set)
        for pair in matches:
            if positions := self._equals.get(folded(pair[entry])):
                right[pair[asked]] |= positions
        if not right:
            raise UserError(
                f"No matching pair of {name} has a text that is among the candidates. Pass the "
                "--candidate_column that holds training's text_b."
            )
        total = len({pair[asked] for pair in texts})
        return {query: sorted(positions) for query, positions in right.items()}, total

    def _rank(self, right: dict[str, list[int]]) -> list[dict[str, Any]]:
        faq, size, records = self.faq, self.faq.shortlist.size, []
        by_words = BM25Index(faq.distinct).search(list(right), 1).positions[:, 0]
        scored = faq.scored(list(right), spare=max(map(len, right.values())))
        for query, bm25_best, (positions, scores) in zip(right, by_words, scored, strict=True):
            right_texts = [faq.distinct[position] for position in right[query]]
            is_right = np.isin(positions, right[query])
            ranked = faq.best(positions[:size], scores[:size]).candidates
            ranks = (rank for rank, each in enumerate(ranked, 1) if each.text in right_texts)
            records.append(
                {
                    "query": query,
                    "right": right_texts,
                    "best": ranked[0].text,
                    "score": ranked[0].score,
                    "rank_of_right": next(ranks, None),
                    "shortlisted": bool(is_right[:size].any()),
                    "bm25_is_right": bool(bm25_best in right[query]),
                    # With the right entries withheld, the next ones move up into the shortlist.
                    "best_wrong_score": float(scores[~is_right][:size].max(initial=-np.inf)),
                }
            )
        return records

    def _shares(self, records: list[dict[str, Any]]) -> dict[str, float]:
        def column(name: str) -> np.ndarray:
            return np.array([record[name] for record in records])

        first = column("rank_of_right") == 1
        shares = {
            "p@1": first,
            f"recall@{self.faq.top_k}": column("rank_of_right").astype(bool),
            "shortlist_recall": column("shortlisted"),
            "bm25_p@1": column("bm25_is_right"),
            "answered": column("answered"),
            "answered_rightly": column("answered") & first,
        }
        return {name: float(values.mean()) for name, values in shares.items()}

    def _count_in_train(self, right: dict[str, list[int]]) -> int:
        train = Pairs.open(self.run.data / "train")
        return len({t for row in range(len(train)) for t in train.texts(row) if t in right})


def _equal_entries(faq: FAQ, answers: list[str] | None) -> dict[str, set[int]]:
    """For each folded text, the positions of the entries that read alike or share its answer."""
    reading_alike: dict[str, set[int]] = collections.defaultdict(set)
    for position, text in enumerate(faq.distinct):
        reading_alike[folded(text)].add(position)
    if answers is None:
        return dict(reading_alike)
    answers_of = [{folded(answers[row]) for row in rows} - {""} for rows in faq.rows]
    giving: dict[str, set[int]] = collections.defaultdict(set)
    for position, own in enumerate(answers_of):
        for answer in own:
            giving[answer].add(position)
    return {
        text: alike.union(*(giving[answer] for at in alike for answer in answers_of[at]))
        for text, alike in reading_alike.items()
    }
