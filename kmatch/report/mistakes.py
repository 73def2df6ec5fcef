"""The report's table of the worst mistakes in an evaluation."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from kmatch.report.markup import LONGEST_TEXT, Html, figure, section, table, tag, user_text
from kmatch.storage import results
from kmatch.storage.results import Row, read_rows
from kmatch.tasks import Ranking, Task

MOST_MISTAKES = 10


_OUTSCORED = "right answer"
_MISTAKES = {
    "classification": "The wrong predictions that the model was surest of.",
    "ranking": "The wrong candidates that most outscored their query's best right one.",
    "regression": "The pairs whose score is furthest from their label.",
}


def mistakes(folder: Path, task: Task) -> Html:
    title = f"The worst mistakes on {folder.name}"
    rows = list(itertools.islice(read_rows(folder / results.MISTAKES), MOST_MISTAKES))
    if not rows:
        return section(title, tag("p", "No pair stands out as a mistake."))
    if isinstance(task, Ranking):
        answers = _best_right_answers(folder, {row["group"] for row in rows})
        rows = [{**row, _OUTSCORED: answers[row["group"]]} for row in rows]
    meaning = "better match" if task.scores_a_match else "surer prediction"
    reading = (
        f"{_MISTAKES[task.name]} A higher score means a "
        f"{meaning}. Some labels may be wrong: "
        f"the line says where to look in your file. The run's {results.MISTAKES} has up to 100."
    )
    return section(title, figure([pairs_table(rows)], reading))


def pairs_table(rows: Sequence[Row]) -> Html:
    def cells(row: Row) -> dict[str, str]:
        label = row["label"]
        return {
            **({"file": user_text(Path(row["file"]).name)} if "file" in row else {}),
            "line": str(row["line"]),
            **{side: user_text(row[side], LONGEST_TEXT) for side in ("text_a", "text_b")},
            "label": user_text(label) if isinstance(label, str) else f"{label:g}",
            **(
                {"predicted": user_text(row["predicted_label"])} if "predicted_label" in row else {}
            ),
            "score": f"{row['score']:.2f}",
            **({_OUTSCORED: user_text(row[_OUTSCORED], LONGEST_TEXT)} if _OUTSCORED in row else {}),
        }

    return table([list(cells(rows[0])), *(list(cells(row).values()) for row in rows)], "texts")


def _best_right_answers(folder: Path, groups: set[int]) -> dict[int, str]:
    """Returns the text of the highest-scoring right answer of each of these queries."""
    rows = read_rows(folder / results.PREDICTIONS)
    right = (row for row in rows if row["group"] in groups and row["label"] > 0)
    return {row["group"]: row["text_b"] for row in sorted(right, key=lambda row: row["score"])}
