"""Measuring how a run answers from a whole FAQ, and how often it answers when it should not."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.evaluation.labelled_file import evaluation_name, read_labelled_file
from kmatch.indexes.bm25 import BM25Index
from kmatch.ingestion.sources import Source
from kmatch.search.candidates import CandidatesFile
from kmatch.search.cutoff import choose_cutoff, dependencies, results_folder, stored_cutoff
from kmatch.search.faq import FAQ
from kmatch.search.right_entries import right_entries
from kmatch.settings.search import FALSE_ANSWER_RATE
from kmatch.settings.stages import EvaluateSettings
from kmatch.storage import artifacts, results
from kmatch.storage.run import Run


class FAQEvaluator:
    """Ranks a whole FAQ for each labelled query, and stores the results in the run.

    Each public method writes metrics and predictions, and returns their folder.

    Evaluating dev chooses the cut-off that rank and export use. Any other evaluation is a check,
    which changes nothing. It uses that cut-off if it holds, and otherwise one of its own from dev.
    """

    def __init__(
        self, run: Run, faq: FAQ, candidates: CandidatesFile, settings: EvaluateSettings
    ) -> None:
        self.run, self.faq = run, faq
        dev, last_rate = results_folder(run, faq, "dev"), FALSE_ANSWER_RATE
        if results.has_metrics(dev):
            last_rate = results.read_metrics(dev)["target_false_answer_rate"]
        self.rate = settings.false_answer_rate or last_rate
        self._stored, self._answers = None, candidates.answer_column
        if settings.input_file is not None or settings.split not in (None, "dev"):
            stored = stored_cutoff(run, faq, candidates)
            if stored and stored.shared_answers and not self._answers:
                self._answers = candidates.answers_named(stored.shared_answers["column"])
            self._stored = stored if self.rate == last_rate else None

    def evaluate_split(self, split: str) -> Path:
        return self._evaluate(split, Pairs.open(results.require_split(self.run, split)))

    def evaluate_file(self, source: Source) -> Path:
        with tempfile.TemporaryDirectory() as scratch:
            pairs, _ = read_labelled_file(source, self.run, Path(scratch))
            return self._evaluate(evaluation_name(source), pairs)

    def _evaluate(self, name: str, pairs: Pairs) -> Path:
        faq = self.faq
        right, total = self._right_entries(name, pairs)
        records = self._rank(right)
        if self._stored:
            faq.cutoff = self._stored.score
        else:
            on_dev = records if name == "dev" else self._rank_dev()
            faq.cutoff = choose_cutoff(_column(on_dev, "best_wrong_score"), self.rate)
        for record in records:
            record["answered"] = record["score"] >= faq.cutoff
        wrong_scores = _column(records, "best_wrong_score")
        false_answers = scipy.stats.binomtest(int((wrong_scores >= faq.cutoff).sum()), len(right))
        low, high = false_answers.proportion_ci(method="wilson")
        metrics = self._shares(records) | {
            "cutoff": faq.cutoff,
            "cutoff_is_stored": name == "dev" or self._stored is not None,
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
        folder = results_folder(self.run, faq, name)
        with artifacts.new_artifact(folder, **dependencies(self.run, faq, self._answers)) as draft:
            results.write_results(draft, metrics, records)
        return folder

    def _right_entries(self, name: str, pairs: Pairs) -> tuple[dict[str, list[int]], int]:
        """Returns the right entries of each query that counts, and the number of all queries."""
        answers = self._answers.texts if self._answers else None
        right, total = right_entries(self.faq, answers, pairs)
        if not right:
            raise UserError(
                f"No matching pair of {name} has a text that is among the candidates. Pass the "
                "`candidate_column` that holds training's text_b."
            )
        right = {query: own for query, own in right.items() if len(own) < len(self.faq.distinct)}
        if not right:
            raise UserError(
                f"Every candidate is right for the queries of {name}, so any model would be "
                "perfect. The candidates need wrong entries too: check any `answer_column`."
            )
        return right, total

    def _rank_dev(self) -> list[dict[str, Any]]:
        right, _ = self._right_entries("dev", Pairs.open(results.require_split(self.run, "dev")))
        return self._rank(right)

    def _rank(self, right: dict[str, list[int]]) -> list[dict[str, Any]]:
        """Ranks the FAQ for each query in `right`, and returns a prediction record for each."""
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
                    "recall": len({each.text for each in ranked}.intersection(right_texts))
                    / len(right_texts),
                    "shortlisted": bool(is_right[:size].any()),
                    "shortlist_recall": float(is_right[:size].sum() / len(right_texts)),
                    "bm25_is_right": bool(bm25_best in right[query]),
                    # With the right entries withheld, the next ones move up into the shortlist.
                    "best_wrong_score": float(scores[~is_right][:size].max(initial=-np.inf)),
                }
            )
        return records

    def _shares(self, records: list[dict[str, Any]]) -> dict[str, float | None]:
        """Averages the records into metrics. A metric is None if any model would get the same."""
        faq, k = self.faq, self.faq.top_k
        rows = {text: len(own) for text, own in zip(faq.distinct, faq.rows, strict=True)}
        fewest_right = min(len(record["right"]) for record in records)
        most_wrong_rows = sum(rows.values()) - min(
            sum(map(rows.__getitem__, record["right"])) for record in records
        )
        ranks, answered = _column(records, "rank_of_right"), _column(records, "answered")
        size = faq.shortlist.size
        shares = {
            "p@1": ranks == 1,
            f"recall@{k}": _column(records, "recall") if k < sum(rows.values()) else None,
            f"hit_rate@{k}": ranks.astype(bool) if k <= most_wrong_rows else None,
            "shortlist_recall": _column(records, "shortlist_recall") if size < len(rows) else None,
            "shortlist_hit_rate": (
                _column(records, "shortlisted") if size <= len(rows) - fewest_right else None
            ),
            "bm25_p@1": _column(records, "bm25_is_right"),
            "answered": answered,
            "answered_rightly": answered & (ranks == 1),
        }
        return {name: None if each is None else float(each.mean()) for name, each in shares.items()}

    def _count_in_train(self, right: dict[str, list[int]]) -> int:
        """Counts the queries that also occur in train, on either side."""
        train = Pairs.open(self.run.pairs_of("train"))
        return len({t for row in range(len(train)) for t in train.texts(row) if t in right})


def _column(records: list[dict[str, Any]], name: str) -> np.ndarray:
    return np.array([record[name] for record in records])
