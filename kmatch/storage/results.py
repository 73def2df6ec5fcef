"""The layout of a run's evaluations: the folder that each goes in, and the files in it."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.storage import artifacts, outputs
from kmatch.storage.run import SPLITS, Run

Row = dict[str, Any]
METRICS = "metrics.json"
PREDICTIONS = "predictions.jsonl"
MISTAKES = "mistakes.jsonl"
BASELINE, VERDICT = "baseline", "verdict"
USUAL_PRECISION = "float32"
# Each order that a search's evaluation measures, with the prefix of its metrics' names.
SEARCH_STAGES = {"bm25": "bm25_", "first_stage": "first_stage_", "final": ""}


def require_split(run: Run, split: str) -> Path:
    """Returns the folder of the split's pairs, or refuses a split that the run lacks."""
    if not run.has_split(split):
        present = ", ".join(filter(run.has_split, SPLITS))
        raise UserError(
            f"{run.root} has no {split} split, only {present}. Pass `input_file` instead."
        )
    return run.pairs_of(split)


def file_evaluation_name(file: Path, fingerprint: str) -> str:
    """Returns the name of an evaluation on a user's file, whose contents have `fingerprint`."""
    name = re.sub(r"[^\w-]", "_", file.name.split(".")[0])
    return f"{name}-{fingerprint[:8]}"


def variant_suffix(precision: str, ranking_queries: str | None = None) -> str:
    """Returns the end of the name of an evaluation that differs from training's, to keep both."""
    suffix = "" if precision == USUAL_PRECISION else f"-{precision}"
    return suffix + (f"-{ranking_queries}_queries" if ranking_queries else "")


def file_evaluation(run: Run, name: str) -> Path:
    return run.file_evaluations / name


def faq_evaluation(run: Run, fingerprint: str, precision: str, name: str) -> Path:
    """Returns the folder of the evaluation `name` against the FAQ that has `fingerprint`.

    The evaluation named `dev` holds the FAQ's cut-off among its metrics.
    """
    return run.faq_evaluations / f"{fingerprint[:12]}{variant_suffix(precision)}" / name


def require_evaluation_folder(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuses a folder that holds anything but an earlier evaluation, or that holds an input."""
    is_in_use = folder.exists() and not has_metrics(folder)
    if is_in_use and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"`output_dir={folder}` is in use. Pass a new folder.")
    if any(path.resolve().parent == folder.resolve() for path in inputs):
        raise UserError(f"`output_dir={folder}` holds an input file. Pass another folder.")
    outputs.require_writable(folder, f"`output_dir={folder}`")


def faq_evaluations(run: Run) -> list[Path]:
    """Returns the evaluations against the FAQ whose cut-off was chosen last, with dev's first."""
    chosen = [folder for folder in run.faq_evaluations.glob("*/dev") if has_metrics(folder)]
    dev = max(chosen, key=lambda folder: (folder / METRICS).stat().st_mtime_ns, default=None)
    return [dev, *(f for f in evaluations_in(dev.parent) if f != dev)] if dev else []


def evaluations_in(folder: Path) -> list[Path]:
    return sorted(filter(has_metrics, folder.glob("[!.]*")))


def has_faq_cutoff(run: Run) -> bool:
    """Returns whether a cut-off was chosen for any FAQ."""
    return bool(faq_evaluations(run))


def file_inputs(evaluation: Path) -> tuple[Path, Path]:
    """Returns the folders in which an evaluation on a file keeps the file's pairs and tokens."""
    return evaluation / "data", evaluation / "tokens"


def write_file_summary(evaluation: Path, summary: dict[str, Any]) -> None:
    artifacts.write_json(evaluation / artifacts.SUMMARY, summary)


def write_results(
    evaluation: Path,
    metrics: dict[str, Any],
    predictions: Iterable[Row],
    mistakes: Iterable[Row] | None = None,
) -> None:
    """Writes the metrics as JSON, and the predictions and any mistakes as JSON Lines."""
    artifacts.write_json(evaluation / METRICS, metrics)
    for name, rows in ((PREDICTIONS, predictions), (MISTAKES, mistakes)):
        if rows is not None:
            with (evaluation / name).open("w", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def precision_of(evaluation: Path) -> str:
    """Returns the precision that the evaluation's scores were computed in."""
    return artifacts.read_manifest(evaluation)["precision"]


def has_metrics(evaluation: Path) -> bool:
    return (evaluation / METRICS).is_file()


def read_metrics(evaluation: Path) -> dict[str, Any]:
    return artifacts.read_json(evaluation / METRICS)


def read_predictions(evaluation: Path) -> Iterator[Row]:
    return read_rows(evaluation / PREDICTIONS)


def read_mistakes(evaluation: Path) -> Iterator[Row]:
    """Yields the predictions that were wrong, with the most confident first."""
    return read_rows(evaluation / MISTAKES)


def read_rows(path: Path) -> Iterator[Row]:
    """Yields the rows of a file of predictions or of mistakes."""
    with path.open(encoding="utf-8") as file:
        try:
            yield from map(json.loads, file)
        except ValueError:
            raise UserError(f"{path} is damaged. Evaluate the run on that split again.") from None


def fractions(metrics: dict[str, Any]) -> dict[str, float]:
    """Returns the model's own metrics, without counts, baselines and undefined values."""
    own = {name: value for name, value in metrics.items() if not name.startswith(BASELINE)}
    return {name: value for name, value in own.items() if isinstance(value, float)}
