"""The stages, for Python: what `import kmatch` offers."""

import dataclasses
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.errors import UserError
from kmatch.inference import sources
from kmatch.inference.loading import load_encoder
from kmatch.inference.model import Model
from kmatch.pipelines import train as training
from kmatch.pipelines.evaluate import evaluate as evaluate_stage
from kmatch.pipelines.export import export as export_stage
from kmatch.planning.earlier_runs import settings_of
from kmatch.planning.plan import plan_run
from kmatch.search.candidates import CandidatesFile
from kmatch.search.cutoff import find_cutoff
from kmatch.search.duplicates import Duplicates, find_duplicates
from kmatch.search.faq import FAQ
from kmatch.settings.data import FileSettings
from kmatch.settings.options import Options
from kmatch.settings.run import names, select
from kmatch.settings.search import AnsweringSettings, DuplicateSettings, TableSettings
from kmatch.settings.stages import EvaluateSettings, ExportSettings, LoadSettings
from kmatch.storage import artifacts
from kmatch.storage.results import METRICS
from kmatch.tables.in_memory import as_texts, write_labelled

Location = str | os.PathLike[str]

log = logging.getLogger(__name__)


def load(path: Location, precision: str | None = None) -> Model:
    """Loads a run, an export folder (its newest version), one version or `hf://owner/name`."""
    return Model.load(sources.find_model(path, "path"), LoadSettings(precision=precision).precision)


def train(
    pairs: Any,
    *,
    dev: Any = None,
    test: Any = None,
    run_dir: Location | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Model:
    """Trains as `kmatch train` does, with its flags as `settings`. Returns the best checkpoint.

    `pairs`, `dev` and `test` are each a path, a DataFrame, dicts, or `(text_a, text_b, label)`
    tuples, to which a fourth value adds the group.
    """
    if pairs is None and "dataset" not in settings:
        raise UserError("`pairs` is None. Pass labelled pairs, or a dataset and its data_dir.")
    values = {name: _as_flag(name, value) for name, value in settings.items() if value is not None}
    splits = {"train_file": ("pairs", pairs), "dev_file": ("dev", dev), "test_file": ("test", test)}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = {}  # For each scratch file, the argument that it holds.
        for flag, (name, rows) in splits.items():
            if isinstance(rows, str | os.PathLike):
                values[flag] = os.fspath(rows)
            elif rows is not None:
                values[flag] = f"{scratch}/{name}.jsonl"
                write_labelled(rows, Path(values[flag]), name)
                arguments[Path(values[flag])] = name
        plan = plan_run(settings_of(values), _as_text(run_dir), overwrite)
        if plan.source:
            plan = dataclasses.replace(plan, source=plan.source.with_arguments(arguments))
        training.train(plan)
    for warning in plan.run.warnings:
        log.warning(warning)  # The pipeline's own messages are hidden until logging is set up.
    return load(plan.run.root)


def export(run_dir: Location, export_dir: Location | None = None, **settings: Any) -> Path:
    """Adds a version as `kmatch export` does, with its flags as `settings`. Returns its folder."""
    values = _flags({**settings, "run_dir": run_dir, "export_dir": export_dir}, ExportSettings)
    return export_stage(ExportSettings(**values))


def evaluate(run_dir: Location, **settings: Any) -> dict[str, Any]:
    """Evaluates as `kmatch evaluate` does, with its flags as `settings`. Returns the metrics."""
    values = _flags({**settings, "run_dir": run_dir}, EvaluateSettings, FileSettings)
    folder = evaluate_stage(select(EvaluateSettings, values), select(FileSettings, values))
    return artifacts.read_json(folder / METRICS)


def faq(model: Model | Location, candidates: Any, **settings: Any) -> FAQ:
    """Gets ready to answer from `candidates`, which are texts or a file's path.

    `settings` are the flags of `kmatch rank` on the candidates, the shortlist and the cut-off.
    """
    path = candidates if isinstance(candidates, str | os.PathLike) else None
    options = AnsweringSettings(**_flags({**settings, "candidates_file": path}, AnsweringSettings))
    options.require_candidates_for(TableSettings, "candidate_column")
    model = _as_model(model)
    columns = model.metadata["columns"]
    file = None if path is None else CandidatesFile(options, options.reading, columns)
    texts = file.texts if file else _stripped(candidates, "candidates")
    ready = FAQ(model, load_encoder(options, model.metadata["precision"]), texts, options)
    ready.cutoff = find_cutoff(ready, options, file)
    return ready


def dedupe(model: Model | Location, texts: Any, **settings: Any) -> Duplicates:
    """Finds duplicates as `kmatch dedupe` does, with its threshold and shortlist as `settings`."""
    options = DuplicateSettings(**_flags(settings, DuplicateSettings))
    texts, model = _stripped(texts, "texts"), _as_model(model)
    encoder = load_encoder(options, model.metadata["precision"])
    return find_duplicates(model, encoder, texts, options)


def _as_model(model: Model | Location) -> Model:
    return load(model) if isinstance(model, str | os.PathLike) else model


def _stripped(texts: Any, name: str) -> list[str]:
    """As a file's cells are."""
    return [text.strip() for text in as_texts(texts, name)]


def _flags(settings: dict[str, Any], *groups: type[Options]) -> dict[str, Any]:
    for name in settings:
        if not any(name in names(group) for group in groups):
            raise UserError(f"There is no setting named {name!r}.")
    return {name: _as_flag(name, value) for name, value in settings.items() if value is not None}


def _as_text(path: Location | None) -> str | None:
    return None if path is None else os.fspath(path)


def _as_flag(name: str, value: Any) -> Any:
    """Labels, column positions and paths are text on a command line, but seldom in Python."""
    if isinstance(value, np.generic):
        value = value.item()
    if name == "ignore_label":
        return tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))
    is_text = name == "positive_label" or name.endswith("_column") or isinstance(value, os.PathLike)
    return str(value) if is_text else value
