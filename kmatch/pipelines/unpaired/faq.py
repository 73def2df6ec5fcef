"""Trains a run from an FAQ alone, keeps the FAQ in it, and chooses its cut-off."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from kmatch.errors import UserError
from kmatch.formats.paths import find_one_file
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource
from kmatch.mining.lists import FAQLists
from kmatch.pipelines.unpaired.pair_run import PairRun
from kmatch.search import opening
from kmatch.search.evaluation import FAQEvaluator
from kmatch.search.pooling import gist
from kmatch.search.questions import Question, QuestionsFile, answered, read_unanswerable
from kmatch.settings.search import FAQSettings, UnpairedSettings
from kmatch.storage import run_files
from kmatch.storage.faqs import ENTRIES, KeptFAQ
from kmatch.storage.run import Run

_FINE_TUNING = {"epochs": 1, "batch_size": 48, "learning_rate": 4e-5}
_FEWEST_TO_JUDGE = 30  # With fewer held-out questions, luck would decide whether fine-tuning helps.

log = logging.getLogger(__name__)


def train_from_faq(pairs: PairRun, settings: UnpairedSettings) -> tuple[Run, list[Path]]:
    """Returns the run, with its evaluations on dev and on any test file."""
    if pairs.train_file:
        raise UserError("Pass either `faq_file` or `train_file`, not both.")
    path = find_one_file(settings.faq_file or "", "faq_file")
    columns = settings.candidate_column, settings.answer_column
    faq = QuestionsFile(path, pairs.reading, columns, role="candidate")
    entries = list(itertools.compress(faq.questions, answered(faq.questions, path)))
    queries = _labelled_queries(pairs, settings, faq.names)

    lists = FAQLists(entries, queries["dev"], gist)
    flags = pairs.network(opening.encoder_for([text for text, _ in entries]), _FINE_TUNING)
    is_asked_for = pairs.matcher not in ("sbert", "bert") or "epochs" in pairs.model_flags
    trains = is_asked_for or (pairs.effort != "quick" and lists.judges >= _FEWEST_TO_JUDGE)
    flags |= pairs.schedule(flags, lists.train) if trains else {"max_steps": 0}
    log.info(f"The FAQ has {len(entries):,} questions, with {lists.answers:,} answers.")
    made_from = [path, *pairs.held_out.values()]
    if settings.unanswerable_file:
        made_from.append(find_one_file(settings.unanswerable_file, "unanswerable_file"))
    run = pairs.train("faq", {"train": lists.train, "dev": lists.dev}, flags, made_from)
    log.info(_outcome(run, lists.judges, pairs.effort))

    tables = {split: [each._asdict() for each in own] for split, own in queries.items()}
    with run_files.locked(run):
        run_files.remove_own_files(run, [run.faq_evaluations, run.faq])
        kept = KeptFAQ.of_run(run)
        kept.write({ENTRIES: faq.rows, **tables}, columns=faq.names, is_trained_on=True)
        source, options = RunSource(run.root), FAQSettings()
        candidates = opening.read_candidates(source, options, pairs.reading)
        ready = opening.assemble(Model.load(source), candidates, options)
        folders = []
        for split in queries:  # Each evaluator reads the cut-off that is stored when it is made.
            evaluator = FAQEvaluator(run, ready, candidates, settings.false_answer_rate, [])
            folders.append(evaluator.evaluate_split(split))
    return run, folders


def _labelled_queries(
    pairs: PairRun, settings: UnpairedSettings, names: Sequence[str]
) -> dict[str, list[Question]]:
    """Returns the user's queries for dev, of which there may be none, and any for test."""
    queries: dict[str, list[Question]] = {"dev": []}
    for split, file in pairs.held_out.items():
        flags = settings.query_column, None
        queries[split] = QuestionsFile(file, pairs.reading, flags, names).questions
    flag = None if pairs.held_out else settings.query_column
    queries["dev"] += read_unanswerable(settings.unanswerable_file, pairs.reading, flag, names[:1])
    return queries


def _outcome(run: Run, judges: int, effort: str) -> str:
    """Says whether the network was fine-tuned, and why."""
    summary = run.training_summary
    if summary["best_step"]:
        return f"Training helped on {judges:,} held-out questions, so its weights are kept."
    if summary["steps"]:
        return f"Fine-tuning did not help on {judges:,} held-out questions, so it is undone."
    if judges < _FEWEST_TO_JUDGE and effort != "quick":
        return (
            f"The model is used as it comes. Fine-tuning needs {_FEWEST_TO_JUDGE} answers with "
            "three questions each, or as many queries in a `dev_file`."
        )
    return "The model is used as it comes."
