"""The evaluate stage, which measures a run by pairs or against an FAQ, or a search by qrels."""

import dataclasses
import logging
from pathlib import Path

from kmatch.errors import UserError
from kmatch.formats import trec
from kmatch.formats.paths import find_one_file
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource, find_model
from kmatch.ingestion.sources import find_file_source
from kmatch.search import opening
from kmatch.search.documents import qrels
from kmatch.search.documents.corpus import query_column, read_queries
from kmatch.search.documents.evaluation import evaluate_index, write_evaluation
from kmatch.search.documents.opening import is_tuned, open_index
from kmatch.search.evaluation import FAQEvaluator
from kmatch.search.questions import QuestionsFile, read_unanswerable
from kmatch.settings.data import FileSettings
from kmatch.settings.options import fields_of
from kmatch.settings.search import EVALUATION_TOP_K, FAQSettings, JudgingSettings
from kmatch.settings.stages import EvaluateSettings
from kmatch.settings.training import INT8
from kmatch.storage import artifacts, outputs, results
from kmatch.storage.run import Run
from kmatch.tables import writing
from kmatch.tables.table import ROLES

log = logging.getLogger(__name__)


def evaluate(settings: EvaluateSettings, file_settings: FileSettings) -> Path:
    """Checks the inputs, evaluates the run, and returns the folder that holds the results."""
    if settings.qrels_file is not None:
        _refuse_pair_columns(file_settings)
        return _evaluate_search(settings)
    run = Run.at(settings.run_dir)
    run.require_model()
    outputs.require_writable(run.evaluations, f"The results in {run.root}")
    if settings.suspects_file is not None:
        from kmatch.training.suspects import write_suspects  # This imports Keras.

        labelled = [
            Path(f) for split in run.data_summary["splits"].values() for f in split["files"]
        ]
        inputs = [
            *labelled,
            *map(Path, filter(None, [settings.input_file, settings.candidates_file])),
        ]
        RunSource(run.root).require_not_labelled_file(settings.suspects_file, "suspects_file")
        write_suspects(run, writing.checked_output(settings.suspects_file, "suspects_file", inputs))
    if settings.candidates_file is not None or opening.has_faq(RunSource(run.root)):
        return _evaluate_faq(run, settings, file_settings)
    settings.refuse_without_candidates(FAQSettings, *fields_of([JudgingSettings]))
    source = None
    if settings.input_file is not None:
        source = find_file_source(settings.input_file, file_settings, run, settings.ignore_label)
    elif settings.ignore_label or file_settings != FileSettings():
        raise UserError("Flags on how to read a file apply only to an `input_file`.")
    elif is_tuned(RunSource(run.root)):
        log.info("These are the pairs that training mined. A `qrels_file` measures the search.")

    from kmatch.evaluation.evaluator import Evaluator  # This imports Keras.

    in_int8 = RunSource(run.root).int8_logits if settings.precision == INT8 else None
    evaluator = Evaluator(run, settings.precision, settings.ranking_queries, in_int8)
    if source:
        return evaluator.evaluate_file(source)
    return evaluator.evaluate_split(settings.split or "dev")


def _evaluate_faq(run: Run, settings: EvaluateSettings, reading: FileSettings) -> Path:
    """Reads the candidates and the queries, and only then loads the models that rank them."""
    source, kept = RunSource(run.root), opening.kept_faq(RunSource(run.root))
    likely = kept.manifest["columns"] if kept else [source.training_columns()["text_a"]]
    pairs = questions = None
    if settings.input_file is not None and not kept:
        pairs = find_file_source(settings.input_file, reading, run, settings.ignore_label)
    elif settings.ignore_label or settings.ranking_queries:
        raise UserError("`ignore_label` and `ranking_queries` apply only to labelled pairs.")
    else:
        _refuse_pair_columns(reading)
    if settings.input_file is not None and kept:
        # With no file of candidates, `answer_column` can only mean that of the queries.
        flags = settings.query_column, None if settings.candidates_file else settings.answer_column
        path = find_one_file(settings.input_file, "input_file")
        questions = QuestionsFile(path, reading, flags, likely).questions
        if flags[1]:
            settings = dataclasses.replace(settings, answer_column=None)
    candidates = opening.read_candidates(source, settings, reading)
    unanswerable = read_unanswerable(
        settings.unanswerable_file,
        reading,
        None if questions else settings.query_column,
        likely[:1],
    )
    faq = opening.assemble(Model.load(source, settings.precision), candidates, settings)
    evaluator = FAQEvaluator(run, faq, candidates, settings.false_answer_rate, unanswerable)
    if questions is not None:
        return evaluator.evaluate_questions(path, questions)
    if pairs:
        return evaluator.evaluate_pairs(pairs)
    return evaluator.evaluate_split(settings.split or "dev")


def _evaluate_search(settings: EvaluateSettings) -> Path:
    """Measures a search of the corpus for each judged query, or else a TREC run as it is."""
    qrels_file = find_one_file(settings.qrels_file or "", "qrels_file")
    input_file = find_one_file(settings.input_file or "", "input_file")
    judged, depth = qrels.read_qrels(qrels_file, settings.reading), settings.top_k
    location = settings.run_dir or settings.model
    source = find_model(location, "run_dir" if settings.run_dir else "model") if location else None
    shaping = {n: v for n, v in dataclasses.asdict(settings).items() if n != "output_dir"}
    name = results.file_evaluation_name(qrels_file, artifacts.fingerprint(qrels_file, shaping))
    parent = source.run.search_evaluations if source and source.run else Path("runs", "search")
    folder = Path(settings.output_dir).expanduser() if settings.output_dir else parent / name
    results.require_evaluation_folder(folder, [input_file, qrels_file])

    if trec.is_run(input_file):
        if source or settings.candidates_file or settings.index_dir or depth:
            raise UserError(f"{input_file} is a TREC run, so pass only it and the `qrels_file`.")
        run = trec.read_run(input_file, settings.encoding)
        qrels.check_run(judged, run, qrels_file)
        return write_evaluation(folder, judged, {"final": run}, max(map(len, run.values())))
    queries = read_queries(query_column(input_file, settings.reading, settings.query_column))
    judged = qrels.for_queries(judged, queries, qrels_file)
    precision = settings.precision if settings.is_changed("precision") else None
    index = open_index(settings, source, precision)
    qrels.check_documents(judged, index.contents, qrels_file)
    return evaluate_index(index, queries, judged, folder, depth or EVALUATION_TOP_K)


def _refuse_pair_columns(reading: FileSettings) -> None:
    for role in ROLES:
        if getattr(reading, f"{role}_column"):
            raise UserError(f"`{role}_column` applies only to an `input_file` of labelled pairs.")
