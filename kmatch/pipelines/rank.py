"""The rank stage, which writes the best documents or FAQ entries for each query in a file."""

import itertools
import logging

from kmatch.errors import UserError
from kmatch.formats import trec
from kmatch.formats.cells import as_name
from kmatch.formats.paths import find_one_file
from kmatch.inference.loading import find_model_for
from kmatch.inference.model import Model
from kmatch.inference.sources import ModelSource
from kmatch.search import opening
from kmatch.search.documents.corpus import DOCUMENT_IDS, query_column
from kmatch.search.documents.file_searcher import write_hits
from kmatch.search.documents.opening import is_tuned, open_index
from kmatch.search.documents.passages import split
from kmatch.search.file_ranker import write_answers
from kmatch.settings.stages import RankSettings
from kmatch.storage import exports, outputs, results
from kmatch.tables import writing
from kmatch.tables.column_names import ANSWERS, QUESTIONS
from kmatch.tables.table import open_table
from kmatch.tables.text_column import TextColumn

_FEW_QUERIES = 16

log = logging.getLogger(__name__)


def rank(settings: RankSettings) -> str:
    """Checks the files, loads the models and ranks. Returns a summary to print."""
    source = find_model_for(settings) if settings.model else None
    inputs = [find_one_file(settings.input_file, "input_file")]
    if settings.candidates_file is not None:
        inputs.append(find_one_file(settings.candidates_file, "candidates_file"))
    likely = [source.training_columns()["text_a"]] if source and source.is_trained else []
    queries = query_column(inputs[0], settings.reading, settings.query_column, likely)
    output = outputs.output_file(settings.output_file, "output_file", inputs)
    if not trec.is_run(output):
        writing.require_known_format(output, "output_file")
    elif settings.cutoff is not None or output.suffix.lower() == ".gz":
        raise UserError("A TREC run takes no `cutoff` and no .gz. Write a table, such as .csv.")

    if trec.is_run(output) or _searches_documents(settings, source):
        index = open_index(settings, source, settings.precision)
        if index.reranker:
            _set_early_exit(index.reranker, settings)
        _prepare(queries, index.encoder, index.reranker)
        return write_hits(queries, index, output)
    candidates = opening.read_candidates(source, settings, settings.reading)
    if source:
        model = Model.load(source, settings.precision)
    else:
        model = opening.default_model(candidates.texts, settings.precision)
    faq = opening.with_cutoff(model, candidates, settings)
    _set_early_exit(model, settings)
    if faq.is_pooled:
        _prepare(queries, model)
    return write_answers(queries, faq, candidates.column, output)


def _set_early_exit(model: Model, settings: RankSettings) -> None:
    model.early_exit &= settings.early_exit
    if model.early_exit:
        log.info("Hopeless candidates are dropped early. To score all, pass `early_exit=False`.")


def _prepare(queries: TextColumn, *models: Model | None) -> None:
    """With few queries, makes the models skip compiling, which would cost more than it saves."""
    if not any(itertools.islice(queries.rows(), _FEW_QUERIES, None)):
        for model in filter(None, models):
            model.runtime.expect_few_calls()


def _searches_documents(settings: RankSettings, source: ModelSource | None) -> bool:
    """Returns whether the candidates are a corpus to search, and not entries to answer from."""
    if settings.index_dir or (is_tuned(source) and settings.cutoff is None):
        return True
    has_cutoff = settings.cutoff is not None or (source and _has_stored_cutoff(source))
    if has_cutoff or settings.answer_column or settings.candidates_file is None:
        return False
    path = find_one_file(settings.candidates_file, "candidates_file")
    flagged = [settings.candidate_column] if settings.candidate_column else []
    table = open_table(path, settings.reading, [*flagged, *QUESTIONS, *ANSWERS], may_be_list=True)
    names = set(map(as_name, table.names)) - set(map(as_name, flagged))
    if names.intersection(ANSWERS) and (flagged or names.intersection(QUESTIONS)):
        return False
    if not (source and source.is_trained):
        return True
    # A model that learned from pairs gives its own scores, unless the file is plainly a corpus.
    has_ids = "_id" in table.names or bool(names.intersection(DOCUMENT_IDS))
    return has_ids or any(len(split(cell)) > 1 for row in table.sample for cell in row)


def _has_stored_cutoff(source: ModelSource) -> bool:
    if source.run and results.has_faq_cutoff(source.run):
        return True
    is_export = (source.path / exports.METADATA).is_file()
    return opening.has_faq(source) or (is_export and "match" in exports.read_metadata(source.path))
