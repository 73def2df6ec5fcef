"""Words a run's verdict against its baseline, and the table of what train tried."""

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kmatch.settings.data import DataSettings
from kmatch.storage import results
from kmatch.storage.metadata import Choice, Verdict
from kmatch.storage.run import Run

_LEAST_EVIDENCE = 5
_PATHS = ("train_file", "dev_file", "test_file", "data_dir")


def describe_verdict(run: Run, with_folders: bool = True) -> str:
    """Says whether a finished run beats its baseline, and what to do if it does not.

    The result is empty if the run stored no verdict, as runs of format 1 did not.
    """
    where, verdict = _most_telling(run)
    if not verdict:
        return ""
    if verdict["evidence"] < _LEAST_EVIDENCE:
        return (
            f"Verdict: there are too few labels {where} to tell whether the model is any good.\n"
            "Label more pairs: a few hundred, with twenty or more of each kind."
        )
    gain, interval = verdict["value"] - verdict["baseline_value"], verdict["gain_interval"]
    is_clear = interval is not None and interval[0] * interval[1] > 0
    outcome = "is not measurably better than"
    if is_clear:
        outcome = "beats" if gain > 0 else "loses to"
    spread = f"; 95% interval {interval[0]:+.3f} to {interval[1]:+.3f}" if interval else ""
    described = (
        f"Verdict: the model {outcome} {verdict['baseline']} {where}. Its {verdict['metric']} on "
        f"{verdict['pairs']:,} pairs is {verdict['value']:.3f}{_bracketed(verdict['interval'])}, "
        f"against {verdict['baseline_value']:.3f} (a difference of {gain:+.3f}{spread})."
    )
    return described if outcome == "beats" else f"{described}\n{_advice(run, with_folders)}"


def trial_caption(choice: Choice) -> str:
    return (
        f"Each model was cross-validated on {choice['pairs']:,} pairs. Of those with about the "
        f"best {choice['metric']}, the lowest loss wins, and the cheaper model wins a tie."
    )


def trial_rows(choice: Choice) -> list[list[str]]:
    """Returns the table of what was tried, under a row of headings."""
    rows = [["model", f"{choice['metric']} (95% interval)", "loss", "pairs/s", ""]]
    for trial in choice["trials"]:
        value, loss, speed = trial["value"], trial["loss"], trial["pairs_per_second"]
        figures = [
            "" if value is None else f"{value:.3f}{_bracketed(trial['interval'])}",
            "" if loss is None else f"{loss:.3f}",
            "" if speed is None else f"{speed:,.0f}",
        ]
        rows.append([trial["name"], *figures, trial["note"]])
    return rows


def describe_choice(choice: Choice) -> str:
    """Returns the table of what was tried as text, and the flags that train the winner."""
    rows = trial_rows(choice)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    flags = as_command_line(choice["flags"])
    return "\n".join([trial_caption(choice), *lines, f"To train the winner directly: {flags}"])


def as_command_line(settings: Mapping[str, Any]) -> str:
    """Spells settings as flags that a shell can take."""
    flags = []
    for name, value in settings.items():
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no{name}")
        else:
            values = value if isinstance(value, list | tuple) else [value]
            flags += [f"--{name}={shlex.quote(str(each))}" for each in values]
    return " ".join(flags)


def _most_telling(run: Run) -> tuple[str, Verdict | None]:
    """Returns the verdict on test, or else that of cross-validation, or else that on dev."""

    def on(split: str) -> Verdict | None:
        folder = run.evaluation_of(split)
        stored = results.read_metrics(folder) if results.has_metrics(folder) else {}
        return stored.get(results.VERDICT)

    if verdict := on("test"):
        return "on test", verdict
    if verdict := run.training_summary.get("cross_validation"):
        return "in cross-validation", verdict
    return "on dev", on("dev")


def _advice(run: Run, with_folders: bool) -> str:
    choice = run.choice
    if choice and choice["effort"] == "thorough":
        return "More labelled pairs are the likeliest help. Check the worst mistakes' labels too."
    effort = {"effort": "thorough"} if choice else {}
    lead = "Label more pairs, or try more models" if choice else "Let kmatch choose the model"
    if run.data_summary["source"] == "pairs in memory":
        return f"{lead}: kmatch.train(pairs{', effort=' + repr('thorough') if choice else ''})"
    stored, defaults = run.data_manifest["settings"], dataclasses.asdict(DataSettings())
    data = {name: value for name, value in stored.items() if value and value != defaults[name]}
    if stored["dataset"]:  # A dataset brings its own columns and labels.
        data = {name: value for name, value in data.items() if name.startswith("data")}
    for name in () if with_folders else data.keys() & set(_PATHS):
        data[name] = Path(data[name]).name
    return f"{lead}: kmatch train {as_command_line(data | effort)}".rstrip()


def _bracketed(interval: list[float] | None) -> str:
    return f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
