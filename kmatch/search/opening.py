"""Puts an FAQ together from a model, its candidates and its cut-off, alike for every command."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from kmatch.data.languages import languages_in
from kmatch.errors import UserError
from kmatch.formats.paths import find_one_file
from kmatch.inference.loading import load_encoder
from kmatch.inference.model import Model
from kmatch.inference.sources import EncoderSource, ModelSource
from kmatch.search.candidates import CandidatesFile
from kmatch.search.cutoff import find_cutoff
from kmatch.search.faq import FAQ
from kmatch.search.questions import answered
from kmatch.settings.data import FileSettings
from kmatch.settings.search import (
    BM25,
    FAQ_ENCODER,
    MULTILINGUAL_FAQ_ENCODER,
    AnsweringSettings,
    FAQSettings,
)
from kmatch.storage import exports
from kmatch.storage.faqs import ENTRIES, KeptFAQ
from kmatch.tables.column_names import QUESTIONS
from kmatch.tables.table import Table
from kmatch.tables.writing import distinct_names

Candidates = CandidatesFile | list[str]
Settings = TypeVar("Settings", bound=FAQSettings)

_SHORTLIST, _CUTOFF = ("shortlist", "shortlist_size"), ("cutoff", "answer_all")


def kept_faq(source: ModelSource | None) -> KeptFAQ | None:
    """Returns the FAQ of a run that was trained from one, or of an export that holds one."""
    if source is None:
        return None
    kept = KeptFAQ.of_run(source.run) if source.run else KeptFAQ.of_export(source.path)
    return kept if kept.exists else None


def has_faq(source: ModelSource) -> bool:
    return kept_faq(source) is not None


def open_faq(model: Model, settings: AnsweringSettings) -> FAQ:
    """Returns the FAQ in `candidates_file`, or else the model's own, with its cut-off."""
    file = read_candidates(model.source, settings, settings.reading)
    return with_cutoff(model, file, settings)


def read_candidates(
    source: ModelSource | None,
    settings: FAQSettings,
    reading: FileSettings,
    rows: Callable[[], Table] | None = None,
) -> CandidatesFile:
    """Reads a table in memory, or else `candidates_file`, or else the model's own FAQ."""
    kept = kept_faq(source)
    names = kept.manifest["columns"] if kept else []
    origin: Path | Callable[[], Table] | None = rows
    if settings.candidates_file is not None:
        origin = find_one_file(settings.candidates_file, "candidates_file")
    if origin:
        is_from_pairs = source and source.is_trained and not _was_trained_on_faq(source)
        likely = [source.training_columns()["text_b"]] if source and is_from_pairs else None
        return CandidatesFile(
            origin, settings, reading, likely or [*names[:1], *QUESTIONS], names[1:]
        )
    if not kept:
        whose = f"{source.path} holds no FAQ of its own" if source else "there is no `model`"
        raise UserError(f"`candidates_file` is required, since {whose}.")
    if settings.candidate_column or settings.answer_column:
        raise UserError("`candidate_column` and `answer_column` need a `candidates_file`.")
    own = FAQSettings(candidate_column=names[0], answer_column=names[1] if names[1:] else None)
    return CandidatesFile(kept.table(ENTRIES), own, FileSettings(), [])


def default_model(questions: list[str], precision: str | None) -> Model:
    return Model.load(EncoderSource(f"hf://{encoder_for(questions)}"), precision)


def encoder_for(questions: list[str]) -> str:
    """Returns the name of the encoder that suits the questions' language."""
    is_foreign = languages_in(list(filter(None, questions))).needs_multilingual
    return MULTILINGUAL_FAQ_ENCODER if is_foreign else FAQ_ENCODER


def assemble(model: Model, candidates: Candidates, settings: FAQSettings) -> FAQ:
    """Returns the FAQ with no cut-off. It loads the model that `shortlist` names, if any.

    A model that learned from pairs scores each entry alone, as it learned to. Any other that
    scores by the cosine scores an answer from all its questions.
    """
    source, replies = model.source, None
    texts = candidates.texts if isinstance(candidates, CandidatesFile) else candidates
    if isinstance(candidates, CandidatesFile) and candidates.answers:
        replies = candidates.answers.texts
        if _was_trained_on_faq(source) or not source.is_trained:
            texts = answered(list(zip(texts, replies, strict=True)), candidates.path)
    is_suited = _was_trained_on_faq(source) or (not source.is_trained and replies is not None)
    is_pooled = is_suited and model.scores_by_cosine and not _has_any(settings, _SHORTLIST)
    encoder = load_encoder(settings, model.metadata["precision"])
    return FAQ(model, encoder, texts, settings, replies, is_pooled)


def with_cutoff(model: Model, candidates: Candidates, settings: AnsweringSettings) -> FAQ:
    """Returns the FAQ, ready to answer. An export's own FAQ has the flags that it was made with."""
    file = candidates if isinstance(candidates, CandidatesFile) else None
    kept = kept_faq(model.source)
    if kept and file and file.path == kept.table(ENTRIES):
        flags, encoder = kept.manifest.get("flags", {}), exports.shortlist_model(model.path)
        own = {"shortlist": str(encoder)} if flags and exports.is_version(encoder) else {}
        settings = _as_exported(settings, flags | own)
    faq = assemble(model, candidates, settings)
    faq.cutoff = find_cutoff(faq, settings, file)
    return faq


def served_answers(faq: FAQ, settings: FAQSettings) -> list[str] | None:
    """Returns the answers for an export to hold: only those that the user named or trained on."""
    is_wanted = settings.answer_column is not None or _was_trained_on_faq(faq.model.source)
    return faq.replies if is_wanted else None


def keep_in_export(version: Path, faq: FAQ, file: CandidatesFile, settings: FAQSettings) -> None:
    """Stores what `open_faq` needs to answer from the export alone, and no other column."""
    columns: dict[str, list[Any]] = {"_".join(file.column.used): faq.candidates}
    if file.answers and served_answers(faq, settings):
        columns[distinct_names([*columns], [file.answers.name])[1]] = file.answers.texts
    elif file.answers:
        columns[distinct_names([*columns], ["answer_number"])[1]] = faq.groups.tolist()
    shortlist = settings.shortlist
    is_local = shortlist is not None and shortlist != BM25 and not shortlist.startswith("hf://")
    flags = {"top_k": faq.top_k, "cutoff": faq.cutoff, "answer_all": faq.cutoff is None}
    flags |= {"shortlist_size": settings.shortlist_size, "allow_swapped": settings.allow_swapped}
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    KeptFAQ.of_export(version).write(
        {ENTRIES: rows},
        columns=list(columns),
        is_trained_on=_was_trained_on_faq(faq.model.source),
        flags=flags | {"shortlist": "" if is_local else shortlist},  # An export names no path.
    )


def _as_exported(settings: Settings, flags: dict[str, Any]) -> Settings:
    """Fills in those of an export's flags that the user left out."""
    if flags.get("shortlist") == "" and settings.shortlist is None:
        raise UserError(
            "This export's FAQ is shortlisted by a model from a folder, which only its match "
            "signature holds. Pass that model as `shortlist`."
        )
    # With another shortlist, the cut-off is found and checked as for any other candidates.
    skipped = _CUTOFF if _has_any(settings, _SHORTLIST + _CUTOFF) else ()
    left_out = {n: v for n, v in flags.items() if n not in skipped and not settings.is_changed(n)}
    return dataclasses.replace(settings, **left_out)


def _was_trained_on_faq(source: ModelSource) -> bool:
    return (kept := kept_faq(source)) is not None and kept.manifest["is_trained_on"]


def _has_any(settings: FAQSettings, names: tuple[str, ...]) -> bool:
    return any(map(settings.is_changed, names))
