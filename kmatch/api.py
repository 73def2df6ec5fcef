"""The functions that `import kmatch` offers. Each turns its arguments into a stage's settings."""

import contextlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.errors import SETTING, UserError, explaining_missing_packages
from kmatch.evaluation.verdicts import describe_verdict
from kmatch.formats import records
from kmatch.inference.loading import likely_columns, load_encoder
from kmatch.inference.model import Model
from kmatch.inference.sources import find_model
from kmatch.linkage.column_pairing import paired_up
from kmatch.linkage.duplicates import find_duplicates
from kmatch.linkage.links import find_links
from kmatch.linkage.results import Duplicates, Links
from kmatch.linkage.unlabelled.meanings import Meanings
from kmatch.linkage.unlabelled.sameness import encoder_if_useful
from kmatch.pipelines import train as training
from kmatch.pipelines.choose import Request, planned
from kmatch.pipelines.evaluate import evaluate as evaluate_stage
from kmatch.pipelines.export import export as export_stage
from kmatch.pipelines.unpaired import train_unpaired
from kmatch.search import opening
from kmatch.search.documents.corpus import corpus_in_memory
from kmatch.search.documents.index import Index
from kmatch.search.documents.opening import open_index
from kmatch.search.faq import FAQ
from kmatch.settings.data import FileSettings
from kmatch.settings.options import Options
from kmatch.settings.run import names, select
from kmatch.settings.search import (
    AnsweringSettings,
    DuplicateSettings,
    LinkingSettings,
    SearchSettings,
    TableSettings,
    UnpairedSettings,
)
from kmatch.settings.stages import EvaluateSettings, ExportSettings, LoadSettings, RunSettings
from kmatch.storage import results
from kmatch.tables.in_memory import (
    as_records,
    as_rows,
    as_table,
    as_texts,
    is_plain_texts,
    write_labelled,
)

Location = str | os.PathLike[str]

log = logging.getLogger(__name__)


@explaining_missing_packages()
def load(path: Location, precision: str | None = None) -> Model:
    """Loads a model that scores pairs of raw texts.

    Args:
        path: A run's folder, an export folder (for its newest version), one version, or an encoder
            or a cross-encoder as `hf://owner/name`.
        precision: `"float32"`, which is the default, `"int8"`, `"mixed_bfloat16"` or `"auto"`. An
            export keeps the precision that it was exported in.

    Returns:
        The loaded `Model`.

    Raises:
        UserError: If `path` holds no model, or holds an export in another precision.

    Example:
        >>> model = kmatch.load("runs/faq")
        >>> model.score([("I forgot my password", "Use the reset link.")]).shape
        (1,)
    """
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"`path` must be a string or a path. Received: {type(path).__name__}.")
    settings = LoadSettings(precision=precision)
    return Model.load(find_model(path, "path"), settings.precision)


@explaining_missing_packages()
def train(
    pairs: Any = None,
    *,
    dev: Any = None,
    test: Any = None,
    run_dir: Location | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Model:
    """Trains a model on labelled pairs, as `kmatch train` does.

    With no `matcher`, it chooses the model. Calling it again with the same data and settings
    resumes or reloads the run.

    Args:
        pairs: The training data: a path or a glob, a pandas DataFrame, dicts, or
            `(text_a, text_b, label)` tuples, to which a fourth value adds the query's id.
        dev: The pairs that choose the checkpoint, in any of those forms. By default they are
            split off `pairs`.
        test: The pairs to report the final metrics on, in any of those forms.
        run_dir: The folder to keep the run in. By default it is one under `runs`.
        overwrite: Whether to replace a run in `run_dir` that has other data or settings.
        **settings: Any other flag of `kmatch train`, such as `effort` or `matcher`. An `faq_file`,
            or a `qrels_file` with its queries and corpus, takes the place of `pairs`.

    Returns:
        The `Model` of the checkpoint that did best on held-out pairs.

    Raises:
        UserError: If the data or a setting is wrong. The message says how to fix it.

    Example:
        >>> model = kmatch.train("pairs.csv", matcher="decatt", run_dir="runs/notebook")
        >>> "map" in model.metadata["dev_metrics"]
        True
    """
    if settings.get("train_file") is not None:
        raise UserError("Pass the training data as `pairs`, the first argument, not `train_file`.")
    values = {name: _as_flag(name, value) for name, value in settings.items() if value is not None}
    unpaired = select(UnpairedSettings, values)
    if pairs is None and "dataset" not in settings and not unpaired.is_given:
        raise UserError("`pairs` is None. Pass labelled pairs, an `faq_file` or a `dataset`.")
    splits = {"train_file": ("pairs", pairs), "dev_file": ("dev", dev), "test_file": ("test", test)}
    names_in_python = {flag: name for flag, (name, _) in splits.items() if flag not in settings}
    with tempfile.TemporaryDirectory() as scratch, _naming(**names_in_python):
        arguments = {}  # This maps each scratch file to the argument that it holds.
        for flag, (name, rows) in splits.items():
            if isinstance(rows, str | os.PathLike):
                values[flag] = os.fspath(rows)
            elif rows is not None and unpaired.is_given:
                raise UserError(f"With an FAQ or qrels, `{flag}` must be a file's path.")
            elif rows is not None:
                values[flag] = f"{scratch}/{name}.jsonl"
                write_labelled(rows, Path(values[flag]), name)
                arguments[Path(values[flag])] = name
        folder = None if run_dir is None else os.fspath(run_dir)
        where = RunSettings(run_dir=folder, overwrite=overwrite, effort=values.pop("effort", None))
        if unpaired.is_given:
            return load(train_unpaired(Request(where, values), unpaired)[0].root)
        with planned(Request(where, values, arguments=arguments)) as plan:
            training.train(plan)
    verdict = describe_verdict(plan.run)
    log.log(logging.WARNING if "\n" in verdict else logging.INFO, verdict)  # Advice means a loss.
    for warning in plan.run.warnings:
        log.warning(warning)  # The pipeline's own messages are hidden until logging is set up.
    return load(plan.run.root)


@explaining_missing_packages()
def export(run_dir: Location, export_dir: Location | None = None, **settings: Any) -> Path:
    """Exports a run as a SavedModel for TF Serving, as `kmatch export` does.

    Args:
        run_dir: The run's folder.
        export_dir: The folder of numbered versions to add one to. By default it is
            `saved_models/<the run's name>`.
        **settings: Any other flag of `kmatch export`, such as `candidates_file` or `precision`.
            With `format="portable"`, the version runs in int8 with no TensorFlow. With
            `format="huggingface"`, it is a new folder for sentence-transformers instead.

    Returns:
        The new version's folder, or that of the Hugging Face model.

    Raises:
        UserError: If the export fails a check, such as being worse on dev than the newest version.

    Example:
        >>> kmatch.export("runs/faq", "saved_models/faq").as_posix()
        'saved_models/faq/1'
    """
    values = _flags({**settings, "run_dir": run_dir, "export_dir": export_dir}, ExportSettings)
    return export_stage(ExportSettings(**values))


@explaining_missing_packages()
def evaluate(run_dir: Location | None = None, **settings: Any) -> dict[str, Any]:
    """Measures a run or a search, as `kmatch evaluate` does. The results are stored too.

    Args:
        run_dir: The run's folder. A search that has a `qrels_file` needs none.
        **settings: Any other flag of `kmatch evaluate`. By default the dev split is measured;
            `split` or `input_file` names other pairs.

    Returns:
        The metrics, as in the evaluation's `metrics.json`.

    Example:
        >>> metrics = kmatch.evaluate("runs/faq", split="dev")
        >>> 0 <= metrics["map"] <= 1
        True
    """
    values = _flags({**settings, "run_dir": run_dir}, EvaluateSettings, FileSettings)
    folder = evaluate_stage(select(EvaluateSettings, values), select(FileSettings, values))
    return results.read_metrics(folder)


@explaining_missing_packages()
def faq(model: Model | Location | None = None, candidates: Any = None, **settings: Any) -> FAQ:
    """Indexes a list of candidates once, to answer many queries from it.

    Args:
        model: A loaded model, or anything that `load` takes. By default, an encoder for the
            candidates' language.
        candidates: The texts, dicts or a pandas DataFrame of questions with their answers, or the
            path of such a table. By default, the FAQ that the run or the export holds.
        **settings: The flags of `kmatch rank` on the candidates, the shortlist and the cut-off,
            such as `top_k`, `shortlist` or `cutoff`.

    Returns:
        An `FAQ`, with the cut-off that `evaluate` chose for these candidates, if there is one.

    Raises:
        UserError: If the model's cut-off was chosen for other candidates or another shortlist.

    Example:
        >>> faq = kmatch.faq("runs/faq", ["We ship daily.", "Use the reset link."])
        >>> len(faq.answer("I forgot my password").candidates)
        2
    """
    path = candidates if isinstance(candidates, str | os.PathLike) else None
    options = AnsweringSettings(**_flags({**settings, "candidates_file": path}, AnsweringSettings))
    loaded = None if model is None else _as_model(model)
    rows = None if path or candidates is None else as_rows(candidates, "candidates")
    found: opening.Candidates
    if rows is not None and is_plain_texts(rows):
        options.refuse_without_candidates(TableSettings, "candidate_column", "answer_column")
        found = texts = _stripped(rows, "candidates")
    else:
        table = None if rows is None else lambda: as_table(rows, "candidates")
        with _naming(candidates_file="candidates"):
            source = loaded.source if loaded else None
            found = opening.read_candidates(source, options, options.reading, table)
        texts = found.texts
    return opening.with_cutoff(loaded or opening.default_model(texts, None), found, options)


@explaining_missing_packages()
def index(documents: Any = None, model: Model | Location | None = None, **settings: Any) -> Index:
    """Indexes documents once, to search them for many queries, as `kmatch rank` does.

    Args:
        documents: The path of a table, texts, dicts or a pandas DataFrame. By default, those of
            the index that is saved in `index_dir`.
        model: An encoder, a reranker or a run from qrels, loaded or as `load` takes it. By
            default, an encoder for the documents' language.
        **settings: The flags `index_dir`, `candidate_column`, `top_k`, `shortlist`,
            `shortlist_size` and `precision`, and those on reading a file.

    Returns:
        An `Index`. A file's is kept in the user's cache, unless there is an `index_dir`.

    Example:
        >>> index = kmatch.index(["We ship daily.", "Use the reset link."], "runs/encoder")
        >>> len(index.search("I forgot my password"))
        2
    """
    path = documents if isinstance(documents, str | os.PathLike) else None
    values = _flags({**settings, "candidates_file": path}, SearchSettings, LoadSettings)
    options, corpus = select(SearchSettings, values), None
    if path is None and documents is not None:
        corpus = corpus_in_memory(as_rows(documents, "documents"), options.candidate_column)
    named = find_model(model) if isinstance(model, str | os.PathLike) else model
    with _naming(candidates_file="documents"):
        return open_index(options, named, select(LoadSettings, values).precision, corpus)


@explaining_missing_packages()
def dedupe(
    *given: Any,
    texts: Any = None,
    model: Model | Location | None = None,
    clusters: Sequence[int] = (),
    **settings: Any,
) -> Duplicates:
    """Finds the duplicates among texts or records, as `kmatch dedupe` does.

    Args:
        *given: `texts`, which a `model` may come before or after.
        texts: The rows to compare with each other: texts, tuples, dicts or a pandas DataFrame.
        model: A loaded model, or anything that `load` takes. By default, none is needed.
        clusters: The clusters that an earlier call gave to the first rows. They keep their numbers,
            and only the rows after them are compared.
        **settings: The flags `text_column`, `threshold`, `shortlist` and `shortlist_size`.

    Returns:
        The `Duplicates`, with a cluster for each row and the pairs that link them.

    Example:
        >>> kmatch.dedupe(["ACME LTD", "Bolt Inc", "Acme Limited"]).clusters.tolist()
        [0, 1, 0]
    """
    for value in given:
        if model is None and isinstance(value, Model | str | os.PathLike):
            model = value
        elif texts is None:
            texts = value
        else:
            raise UserError("`dedupe` takes one list of texts, and at most one model.")
    if texts is None:
        raise UserError("`texts` must be a list of texts or records. Received: no list.")
    options = DuplicateSettings(**_flags(settings, DuplicateSettings))
    loaded = None if model is None else _as_model(model)
    likely = likely_columns(loaded.source if loaded else None, "text_a")
    found = as_records(texts, "texts", "text", options.text_column, likely)
    earlier = np.asarray(clusters)
    if len(earlier) and not (
        earlier.dtype.kind in "iu" and earlier.min() >= 0 <= len(found.texts) - len(earlier)
    ):
        raise UserError("`clusters` must hold a whole number from 0 for each of the first texts.")
    encoder = load_encoder(options, loaded.metadata["precision"] if loaded else None)
    scorer = loaded or Meanings(encoder_if_useful(found, None))
    return find_duplicates(scorer, encoder, found, options, earlier.tolist())


@explaining_missing_packages()
def link(
    texts: Any, candidates: Any, model: Model | Location | None = None, **settings: Any
) -> Links:
    """Finds each record's match among the candidates, as `kmatch link` does.

    Args:
        texts: The rows to find matches for: texts, tuples, dicts or a pandas DataFrame.
        candidates: The rows to find them among, in any of those forms.
        model: A loaded model, or anything that `load` takes. By default, none is needed.
        **settings: The flags `text_column`, `candidate_column`, `many_to_one`, `threshold`,
            `shortlist` and `shortlist_size`.

    Returns:
        The `Links`, with a candidate's index or -1 for each row.

    Example:
        >>> kmatch.link(["Acme SR-1200 drill"], ["Bolt saw", "ACME drill sr1200"]).candidate_rows
        array([1])
    """
    options = LinkingSettings(**_flags(settings, LinkingSettings))
    loaded = None if model is None else _as_model(model)
    likely_a, likely_b = (
        likely_columns(loaded.source if loaded else None, s) for s in ("text_a", "text_b")
    )
    a = as_records(texts, "texts", "text", options.text_column, likely_a)
    b = as_records(candidates, "candidates", "candidate", options.candidate_column, likely_b)
    encoder = load_encoder(options, loaded.metadata["precision"] if loaded else None)
    return find_links(loaded, encoder, *paired_up(a, b, options, bool(likely_a)), options)


@contextlib.contextmanager
def _naming(**arguments: str) -> Iterator[None]:
    """Makes errors call each given setting by the name of the argument that stands for it here."""

    def renamed(setting: re.Match[str]) -> str:
        return setting[0].replace(setting[1], arguments.get(setting[1], setting[1]), 1)

    try:
        yield
    except UserError as error:
        raise UserError(SETTING.sub(renamed, error.message)) from None


def _as_model(model: Model | Location) -> Model:
    return load(model) if isinstance(model, str | os.PathLike) else model


def _stripped(texts: Any, name: str) -> list[str]:
    """Returns the texts without outer whitespace, as they would be read from a file."""
    return [text.strip() for text in as_texts(texts, name)]


def _flags(settings: dict[str, Any], *groups: type[Options]) -> dict[str, Any]:
    """Returns the settings that are not None, and refuses any that none of `groups` has."""
    for name in settings:
        if not any(name in names(group) for group in groups):
            raise UserError(f"There is no setting named {name!r}.")
    return {name: _as_flag(name, value) for name, value in settings.items() if value is not None}


def _as_flag(name: str, value: Any) -> Any:
    """Converts a value to its flag's type, which is text for labels, columns and paths."""
    if isinstance(value, np.generic):
        value = value.item()
    if name == "ignore_label":
        return tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))
    if name.endswith("_column") and isinstance(value, list | tuple):
        return records.as_flag(value)
    is_text = name == "positive_label" or name.endswith("_column") or isinstance(value, os.PathLike)
    return str(value) if is_text else value
