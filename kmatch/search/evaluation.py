"""Measuring how a run answers from a whole FAQ, and how often it answers when it should not."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.evaluation.labelled_file import evaluation_name, read_labelled_file
from kmatch.ingestion.sources import Source
from kmatch.search import cutoff, trials
from kmatch.search.candidates import CandidatesFile
from kmatch.search.faq import FAQ
from kmatch.search.questions import Question
from kmatch.search.right_entries import Asked, from_pairs, from_questions
from kmatch.search.trials import ANSWERABLE, UNANSWERABLE, Record
from kmatch.settings.search import FALSE_ANSWER_RATE
from kmatch.storage import artifacts, results
from kmatch.storage.faqs import KeptFAQ
from kmatch.storage.run import Run

_TRADE_RATES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


class FAQEvaluator:
    """Ranks a whole FAQ for each labelled query, and stores the results in the run.

    Each public method writes metrics and predictions, and returns their folder.

    Evaluating dev chooses the cut-off that rank and export use. Any other evaluation is a check,
    which changes nothing. It uses that cut-off if it holds, and otherwise one of its own from dev.

    Args:
        run: The run whose model scores.
        faq: The FAQ, with no cut-off.
        candidates: The file that it came from.
        rate: The share of false answers that the user allows, if they said.
        unanswerable: More queries with no answer, to add to those that are evaluated.
    """

    def __init__(
        self,
        run: Run,
        faq: FAQ,
        candidates: CandidatesFile,
        rate: float | None,
        unanswerable: list[Question],
    ) -> None:
        self.run, self.faq, self._kept = run, faq, KeptFAQ.of_run(run)
        # A cut-off that was chosen with no shared answers holds however they are shared later.
        are_shared = faq.answer_count < sum(map(len, faq.rows))
        self._answers = candidates.answers if are_shared or faq.is_pooled else None
        self._candidates = candidates
        self._unanswerable = [each.text for each in unanswerable]
        self._dev_folder = cutoff.results_folder(run, faq, "dev")
        has_dev = results.has_metrics(self._dev_folder)
        self._last = results.read_metrics(self._dev_folder) if has_dev else {}
        self._last_rate = self._last.get("target_false_answer_rate", FALSE_ANSWER_RATE)
        self.rate, self._is_rate_given = rate or self._last_rate, rate is not None

    def evaluate_split(self, split: str) -> Path:
        if split == "dev":
            return self._write(split, *self._ask_dev(self._unanswerable))
        stored = self._stored_cutoff()
        if self._kept.exists and not self._kept.table(split).exists():
            raise UserError(f"{self.run.root} has no {split} queries. Pass an `input_file`.")
        return self._check(split, self._labelled(split), stored)

    def evaluate_pairs(self, source: Source) -> Path:
        stored = self._stored_cutoff()
        with tempfile.TemporaryDirectory() as scratch:
            pairs, _ = read_labelled_file(source, self.run, Path(scratch))
            name = evaluation_name(source)
            return self._check(name, self._from_pairs(name, pairs), stored)

    def evaluate_questions(self, path: Path, questions: list[Question]) -> Path:
        name = results.file_evaluation_name(path, artifacts.fingerprint(questions))
        asked = from_questions(self.faq, questions, str(path))
        return self._check(name, asked, self._stored_cutoff())

    def _stored_cutoff(self) -> float | None:
        """Returns dev's cut-off if it holds, and takes up the answers that it was chosen for."""
        stored = cutoff.stored_cutoff(self.run, self.faq, self._candidates)
        if stored and stored.shared_answers and not self._candidates.answer_column:
            named = self._candidates.answers_named(stored.shared_answers["column"])
            self._answers = named or self._answers
        return stored.score if stored and self.rate == self._last_rate else None

    def _check(self, name: str, asked: Asked, stored: float | None) -> Path:
        more = list(dict.fromkeys([*asked.unanswerable, *self._unanswerable]))
        records = trials.ask(self.faq, dataclasses.replace(asked, unanswerable=more))
        if not records:
            raise UserError(f"There are no queries in {name}.")
        set_on = self._last.get("cutoff_set_on", cutoff.WITHHELD)
        chosen = self._choose(self._ask_dev([])[0]) if stored is None else (stored, set_on)
        total = asked.total + len(more) - len(asked.unanswerable)
        return self._write(name, records, total, chosen, is_stored=stored is not None)

    def _ask_dev(self, unanswerable: list[str]) -> tuple[list[Record], int]:
        """Returns dev's records, and the number of all its queries.

        With no `unanswerable` queries given, those that set the last cut-off are asked again.
        """
        asked = self._labelled("dev")
        if self._last and not unanswerable:
            earlier = results.read_predictions(self._dev_folder)
            unanswerable = [row["query"] for row in earlier if row.get("kind") == UNANSWERABLE]
        more = list(dict.fromkeys([*asked.unanswerable, *unanswerable]))
        records = trials.ask(self.faq, dataclasses.replace(asked, unanswerable=more))
        own = [] if asked.right else trials.ask_own_questions(self.faq, self._learned())
        if not own + records:
            raise UserError("No query can test this FAQ. Pass an `unanswerable_file`.")
        return own + records, len(own) + asked.total + len(more) - len(asked.unanswerable)

    def _labelled(self, split: str) -> Asked:
        if not self._kept.exists:
            return self._from_pairs(split, Pairs.open(results.require_split(self.run, split)))
        questions = [Question(**row) for row in results.read_rows(self._kept.table(split))]
        return from_questions(self.faq, questions, split)

    def _from_pairs(self, name: str, pairs: Pairs) -> Asked:
        asked = from_pairs(self.faq, self._answers.texts if self._answers else None, pairs)
        if not asked.right:
            raise UserError(
                f"No matching pair of {name} has a text that is among the candidates. Pass the "
                "`candidate_column` that holds training's text_b."
            )
        count = len(self.faq.distinct)
        if not (right := {query: own for query, own in asked.right.items() if len(own) < count}):
            raise UserError(
                f"Every candidate is right for the queries of {name}, so any model would be "
                "perfect. The candidates need wrong entries too: check any `answer_column`."
            )
        return Asked(right, asked.total)

    def _learned(self) -> set[str]:
        """Returns the texts that the model has trained on, on either side."""
        if self._kept.exists and not self.faq.model.metadata["step"]:
            return set()
        train = Pairs.open(self.run.pairs_of("train"))
        return {text for row in range(len(train)) for text in train.texts(row)}

    def _choose(self, records: list[Record]) -> tuple[float, str]:
        """Returns the cut-off for these records, and the kind of queries that it was set on."""
        scores, kind = _wrong_scores(records)
        # Withheld entries already err on the safe side, and real queries do not.
        is_real = kind == UNANSWERABLE
        return cutoff.choose_cutoff(scores, self.rate, self._is_rate_given, is_real), kind

    def _write(
        self,
        name: str,
        records: list[Record],
        total: int,
        chosen: tuple[float, str] | None = None,
        is_stored: bool = True,
    ) -> Path:
        faq = self.faq
        faq.cutoff, set_on = chosen or self._choose(records)
        for record in records:
            record["answered"] = record["score"] >= faq.cutoff
        answerable = [record for record in records if record["kind"] == ANSWERABLE]
        wrong_scores, measured_on = _wrong_scores(records)
        passing = scipy.stats.binomtest(int((wrong_scores >= faq.cutoff).sum()), len(wrong_scores))
        low, high = passing.proportion_ci(method="wilson")
        learned = self._learned()
        has_dev = name != "dev" and self._last
        on_dev = (
            {row["query"] for row in results.read_predictions(self._dev_folder)} if has_dev else ()
        )
        metrics = _shares(faq, answerable) | {
            "cutoff": faq.cutoff,
            "cutoff_is_stored": is_stored,
            "cutoff_set_on": set_on,
            "target_false_answer_rate": self.rate,
            "false_answer_rate": float(passing.statistic),
            "false_answer_rate_low": float(low),
            "false_answer_rate_high": float(high),
            "false_answers_measured_on": measured_on,
            "false_answer_queries": len(wrong_scores),
            "trade": _trade(answerable, wrong_scores, measured_on == UNANSWERABLE),
            "queries": len(answerable),
            "total_queries": total,
            "queries_in_train": sum(record["query"] in learned for record in answerable),
            "queries_in_dev": sum(record["query"] in on_dev for record in records),
            "candidates": len(faq.distinct),
            "top_k": faq.top_k,
        }
        folder = cutoff.results_folder(self.run, faq, name)
        manifest = cutoff.dependencies(self.run, faq, self._answers)
        with artifacts.new_artifact(folder, **manifest) as draft:
            results.write_results(draft, metrics, records)
        return folder


def _wrong_scores(records: list[Record]) -> tuple[np.ndarray, str]:
    """Returns scores that should get no answer: of real unanswerable queries, if there are any."""
    real = [record for record in records if record["kind"] == UNANSWERABLE]
    return _column(real or records, "best_wrong_score"), UNANSWERABLE if real else cutoff.WITHHELD


def _shares(faq: FAQ, records: list[Record]) -> dict[str, float | None]:
    """Averages the records into metrics. A metric is None if any model would get the same."""
    k, size, count = faq.top_k, faq.shortlist.size, len(faq.distinct)
    fewest_answers = min((record["right_answers"] for record in records), default=0)
    fewest_entries = min((len(record["right"]) for record in records), default=0)
    ranks, answered = _column(records, "rank_of_right"), _column(records, "answered").astype(bool)
    is_shortlisted = faq.shortlist.method != "all"
    shares = {
        "p@1": ranks == 1,
        f"recall@{k}": _column(records, "recall") if k < faq.answer_count else (),
        f"hit_rate@{k}": ranks.astype(bool) if k <= faq.answer_count - fewest_answers else (),
        "shortlist_recall": _column(records, "shortlist_recall") if is_shortlisted else (),
        "shortlist_hit_rate": (
            _column(records, "shortlisted")
            if is_shortlisted and size <= count - fewest_entries
            else ()
        ),
        "bm25_p@1": _column(records, "bm25_is_right"),
        "answered": answered,
        "answered_rightly": answered & (ranks == 1),
    }
    return {name: float(np.mean(each)) if len(each) else None for name, each in shares.items()}


def _trade(
    answerable: list[Record], wrong_scores: np.ndarray, is_real: bool
) -> list[dict[str, Any]]:
    """Returns what each of several rates of false answers would cost, on these same queries."""
    scores, is_right = _column(answerable, "score"), _column(answerable, "rank_of_right") == 1
    rows = []
    for rate in _TRADE_RATES:
        if len(wrong_scores) >= cutoff.fewest_queries(rate):
            lowest = cutoff.choose_cutoff(wrong_scores, rate, is_cautious=is_real)
            outcomes = {"answered_rightly": is_right, "answered_wrongly": ~is_right}
            shares = {
                name: float(np.mean(each & (scores >= lowest))) if answerable else None
                for name, each in outcomes.items()
            }
            rows.append({"false_answer_rate": rate, "cutoff": lowest, **shares})
    return rows


def _column(records: list[Record], name: str) -> np.ndarray:
    return np.array([record[name] for record in records])
