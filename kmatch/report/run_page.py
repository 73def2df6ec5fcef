"""Puts together the report's page for one run."""

from pathlib import Path
from typing import Any

from kmatch.data.pairs import Pairs
from kmatch.evaluation.verdicts import describe_verdict, trial_caption, trial_rows
from kmatch.ingestion.summary import describe_split
from kmatch.report import history, quality
from kmatch.report.answering import answering, searching
from kmatch.report.features import feature_maps
from kmatch.report.markup import LONGEST_TEXT, Html, join, notice, section, table, tag, user_text
from kmatch.report.mistakes import mistakes
from kmatch.settings.matchers import MATCHERS
from kmatch.settings.run import LOCATIONS
from kmatch.storage import artifacts
from kmatch.storage.metadata import DataSummary
from kmatch.storage.run import SPLITS, Run
from kmatch.tasks import Task, metric_of, task_of

_ATTENTION = (
    "Each token of text_a shares out its attention, 1 in all, among the tokens of text_b, and is "
    "then compared with those it attends to."
)
# For each matcher that has alignments, how to read them.
_ALIGNMENTS = {
    "re2": f"{_ATTENTION} Each block of the network aligns the texts anew.",
    "decatt": _ATTENTION,
    "ri_match": "The model scans a grid of how similar each token of text_a is to each of text_b. "
    "Blue is similar, and orange is opposed.",
}


def run_page(run: Run) -> list[Html]:
    settings = run.settings
    data = run.data_summary
    summary = dict(run.training_summary) if run.is_finished else {}
    task = task_of(run)
    # An evaluation of an unfinished run may be of an earlier checkpoint than the best.
    folders = [run.evaluation_of(split) for split in SPLITS if run.is_finished]
    folders = [folder for folder in folders if artifacts.is_artifact(folder)]
    dev, histories = run.evaluation_of("dev"), {"": history.History([run])}

    verdict = describe_verdict(run, with_folders=False) if run.is_finished else ""
    parts = [tag("p", tag("strong", user_text(verdict, len(verdict))))] if verdict else []
    parts.append(_overview(settings, task, summary, run.held_out.exists()))
    if choice := run.choice:
        rows = [list(map(user_text, row)) for row in trial_rows(choice)]
        parts.append(section("What was tried", tag("p", trial_caption(choice)), table(rows)))
    parts += [notice(user_text(warning, LONGEST_TEXT)) for warning in run.warnings]
    if dev not in folders:
        state = "Evaluation on dev" if run.is_finished else "Training"
        parts.append(
            notice(
                f"{state} has not finished, so this page has no mistakes or heat maps yet. If it "
                "was interrupted, the same train command goes on from where it stopped."
            )
        )
    parts += [*answering(run), *searching(run)] if run.is_finished else []
    parts += _results(run, folders, task)
    has_network = MATCHERS[settings["matcher"]].has_network
    if has_network:
        parts += [
            history.learning(histories, metric_of(run)),
            history.distances(histories),
            feature_maps(run, was_trained=summary.get("steps") != 0),
        ]
    if dev in folders:
        parts.append(mistakes(dev, task))
    if dev in folders and has_network:
        parts.append(_alignments(run, settings["matcher"]))
    return [*parts, section("Data and settings", _data(data), _settings(settings))]


def _results(run: Run, folders: list[Path], task: Task) -> list[Html]:
    """Returns the figures of each evaluation that can tell models apart, or else a notice."""
    notices, shown = [], []
    for folder in folders:
        if reason := task.why_unmeasurable(Pairs.open(run.pairs_of(folder.name))):
            notices.append(notice(f"There are no figures for {folder.name}: {reason}."))
        else:
            shown.append(folder)
    return [*notices, quality.quality(shown, task)] if shown else notices


def _overview(
    settings: dict[str, Any], task: Task, summary: dict[str, Any], is_cross_validated: bool
) -> Html:
    regularizer = settings["regularizer"]
    words = f"The {settings['matcher']} matcher for {task.name}, with "
    words += "no regularizer." if regularizer == "none" else f"the {regularizer} regularizer."
    if summary.get("steps"):
        ending = ", until dev no longer improved" if summary["stopped_early"] else ""
        words += (
            f" It trained for {summary['steps']:,} steps on {summary['train_pairs']:,} pairs"
            f"{ending}. The checkpoint that was kept, from step {summary['best_step']:,}, had the "
            f"best {summary['metric']} on dev."
            if not is_cross_validated
            else f" It trained for {summary['steps']:,} steps on {summary['train_pairs']:,} pairs, "
            "which did best in cross-validation."
        )
    elif summary and MATCHERS[settings["matcher"]].has_network:
        words += " The network was saved as it started, with no training."
    if settings.get("blend"):
        words += " Its score includes signals of spelling and numbers, weighted to fit the labels."
    if "threshold" in summary:
        words += f" {summary['threshold']}"
    return tag("p", words)


def _alignments(run: Run, matcher: str) -> Html:
    title = "Which words the model links"
    if matcher not in _ALIGNMENTS:
        return section(title, tag("p", f"{matcher} has no one alignment of the texts to show."))

    from kmatch.report.heat_maps import heat_maps  # Imports TensorFlow.

    reading = (
        f"{_ALIGNMENTS[matcher]} A token is a word, or a piece of one. Each map has its own range "
        "of shades: point at a cell for its value."
    )
    return section(title, tag("p", reading), *heat_maps(run))


def _data(data: DataSummary) -> Html:
    """Describes the data. It names files but not their folders, since a page gets passed on."""
    rows = [["split", "file", "content"]]
    for name, split in data["splits"].items():
        first, *others = split["files"]
        files = Path(first).name + (f" and {len(others):,} more" if others else "")
        rows.append([name, user_text(files), user_text(describe_split(split), LONGEST_TEXT)])
    columns = (join(f" {role} is ", user_text(name), ".") for role, name in data["columns"].items())
    return join(table(rows, "texts"), tag("p", "Columns:", *columns))


def _settings(settings: dict[str, Any]) -> Html:
    rows = [["flag", "value"]]
    for name, value in settings.items():
        if value is not None:
            path = Path(str(value))
            rows.append([f"--{name}", user_text(path.name if name in LOCATIONS else str(value))])
    return tag("details", tag("summary", "The settings of this run"), table(rows))
