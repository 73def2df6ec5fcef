"""Puts an index together from its documents, its models, and whatever was saved of it before."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from kmatch.data.languages import languages_in
from kmatch.errors import UserError, explaining_missing_packages
from kmatch.formats.files import format_of
from kmatch.formats.paths import find_one_file
from kmatch.inference.loading import likely_columns, load_encoder
from kmatch.inference.model import Model
from kmatch.inference.sources import EncoderSource, ModelSource, find_model
from kmatch.search.documents.contents import Contents, identity_of, weights_of
from kmatch.search.documents.corpus import Corpus, document_column, read_corpus
from kmatch.search.documents.fusion import Weights
from kmatch.search.documents.index import Index
from kmatch.search.documents.judged import JudgedQueries
from kmatch.settings.search import (
    BM25,
    MULTILINGUAL_SEARCH_ENCODER,
    SEARCH_ENCODER,
    SearchSettings,
    ShortlistSettings,
)
from kmatch.storage import artifacts, cache, indexes, tunings

log = logging.getLogger(__name__)


class _Documents(NamedTuple):
    """A corpus that is read only if need be, and a digest of its file and of how that is read."""

    read: Callable[[], Corpus]
    fingerprint: str | None


def open_index(
    settings: SearchSettings,
    model: Model | ModelSource | None = None,
    precision: str | None = None,
    corpus: Corpus | None = None,
) -> Index:
    """Returns the index of `corpus` or `candidates_file`, or else the one in `index_dir`.

    An index that is saved, in `index_dir` or in the cache, is reused or brought up to date. One in
    `index_dir` remembers the models that were last named together with its documents.
    """
    folder = Path(settings.index_dir).expanduser() if settings.index_dir else None
    earlier = Contents.load(folder) if folder and indexes.is_index(folder) else None
    if folder and not earlier:
        indexes.require_index_folder(folder)
    source = model.source if isinstance(model, Model) else model
    recipe = _recipe(settings, source, precision, earlier)
    if recipe["model"] and not model:
        model = source = _remembered(recipe["model"], settings)
    documents = _find_documents(settings, source, corpus, earlier)
    if isinstance(model, ModelSource):
        model = Model.load(model, recipe["precision"])
    encoder, reranker = _roles(model, recipe)
    if not folder and settings.candidates_file:
        folder = _cached_folder(settings, encoder, recipe)
        earlier = Contents.load(folder) if indexes.is_index(folder) else None

    notes = earlier.notes if earlier else {}
    is_current = bool(documents.fingerprint) and notes.get("source") == documents.fingerprint
    languages = notes["languages"] if is_current else _languages(documents.read())
    if encoder is None and recipe["shortlist"] is None:
        encoder = _load_default(languages["needs_multilingual"], recipe["precision"])
    is_new_recipe = bool(settings.index_dir) and notes.get("recipe") != recipe
    if earlier and is_current and (encoder is None or notes["encoder"] == identity_of(encoder)):
        log.info(f"The index of {len(earlier):,} documents in {folder} is up to date.")
        contents = earlier
    else:
        # The cache must not show in any result, so only `index_dir` keeps its statistics.
        keeps = settings.index_dir is not None
        contents = Contents.build(documents.read(), encoder, languages["main"], earlier, keeps)
    # Trying other models on an index that is opened alone does not change it.
    is_a_trial = is_new_recipe and not (corpus or settings.candidates_file)
    if folder and (contents is not earlier or is_new_recipe) and not is_a_trial:
        added = {"source": documents.fingerprint, "languages": languages, "recipe": recipe}
        dataclasses.replace(contents, notes=contents.notes | added).save(folder)
        log.info(f"The index is saved in {folder}")
    return _configured(Index(contents, encoder, reranker), source, settings.top_k, recipe)


def _recipe(
    settings: SearchSettings,
    source: ModelSource | None,
    precision: str | None,
    earlier: Contents | None,
) -> dict[str, Any]:
    """Returns the models to use and their flags: those that are named, or else those remembered."""
    named: dict[str, Any] = {"precision": precision, "shortlist_size": settings.shortlist_size}
    if earlier and not (source or settings.shortlist):
        return earlier.notes["recipe"] | {name: value for name, value in named.items() if value}
    model = _location(source) if source else None
    return named | {"model": model, "shortlist": _absolute(settings.shortlist)}


def is_tuned(source: ModelSource | None) -> bool:
    """Returns whether the model is a run that was trained from qrels."""
    return bool(source and source.run and tunings.has_tuning(source.run))


def _configured(
    index: Index, source: ModelSource | None, top_k: int | None, recipe: dict[str, Any]
) -> Index:
    index.top_k = top_k or index.top_k
    index.shortlist_size = recipe["shortlist_size"] or index.shortlist_size
    if source and source.run and is_tuned(source):
        weights, judgements = tunings.read_tuning(source.run)
        index.weights = Weights(**weights)
        if index.encoder and judgements:
            index.judged = JudgedQueries(judgements, index.contents, index.encoder)
    return index


def _find_documents(
    settings: SearchSettings,
    source: ModelSource | None,
    corpus: Corpus | None,
    earlier: Contents | None,
) -> _Documents:
    if corpus:
        return _Documents(lambda: corpus, None)
    if settings.candidates_file is None:
        if earlier is None:
            why = f", since {settings.index_dir} holds no index" if settings.index_dir else ""
            raise UserError(f"`candidates_file` is required{why}.")
        return _Documents(earlier.corpus, earlier.notes["source"] or "in memory")
    path = find_one_file(settings.candidates_file, "candidates_file")
    flag, reading = settings.candidate_column, dataclasses.asdict(settings.reading)
    likely = [] if is_tuned(source) else likely_columns(source, "text_b")

    @functools.cache
    def read() -> Corpus:
        return read_corpus(document_column(path, settings.reading, flag, likely), flag is None)

    digest = cache.content_digest(path)
    return _Documents(read, artifacts.fingerprint(digest, format_of(path), reading, flag, likely))


def _cached_folder(settings: SearchSettings, encoder: Model | None, recipe: dict[str, Any]) -> Path:
    """Returns the cache's folder for this file and encoder, which an edit of either updates."""
    path = find_one_file(settings.candidates_file or "", "candidates_file").resolve()
    origin = recipe["shortlist"]
    if encoder:
        origin = _location(encoder.source) if encoder.metadata["step"] else weights_of(encoder)
    origin = None if origin in (SEARCH_ENCODER, MULTILINGUAL_SEARCH_ENCODER) else origin
    columns, precision = (settings.candidate_column, settings.sheet), recipe["precision"]
    return indexes.cached_folder(str(path), columns, origin, precision or "float32")


def _roles(model: Model | None, recipe: dict[str, Any]) -> tuple[Model | None, Model | None]:
    """Returns any encoder that was named, and any reranker. `model` is whichever it suits."""
    if model:
        model.require_match_score()
    if recipe["shortlist"] is None:
        return (model, None) if model and model.scores_by_cosine else (None, model)
    encoder = load_encoder(ShortlistSettings(shortlist=recipe["shortlist"]), recipe["precision"])
    if encoder and not encoder.embeds:
        raise UserError(f"`shortlist` must be {BM25} or an sbert model, and {encoder.path} is not.")
    is_same = encoder and model and encoder.source == model.source and model.scores_by_cosine
    return encoder, None if is_same else model


@explaining_missing_packages("pass `shortlist=bm25` or a portable encoder as `shortlist`")
def _load_default(needs_multilingual: bool, precision: str | None) -> Model:
    name = MULTILINGUAL_SEARCH_ENCODER if needs_multilingual else SEARCH_ENCODER
    try:
        return Model.load(EncoderSource(f"hf://{name}"), precision)
    except UserError as error:
        raise UserError(f"{error.message} For words alone, pass `shortlist={BM25}`.") from None


def _languages(corpus: Corpus) -> dict[str, Any]:
    texts = (document.text or document.title for document in corpus.documents)
    languages = languages_in(list(filter(None, texts)))
    return {"main": languages.main, "needs_multilingual": languages.needs_multilingual}


def _remembered(location: str, settings: SearchSettings) -> ModelSource:
    try:
        return find_model(location)
    except UserError as error:
        raise UserError(
            f"The index in {settings.index_dir} needs a model that has gone: {error.message}"
        ) from None


def _location(source: ModelSource) -> str | None:
    return _absolute(source.name if isinstance(source, EncoderSource) else str(source.path))


def _absolute(location: str | None) -> str | None:
    """Returns a model's location in a form that holds from any working folder."""
    if location is None or location == BM25 or location.startswith("hf://"):
        return location
    return str(Path(location).expanduser().resolve())
