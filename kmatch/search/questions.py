"""Reads a table of questions with their answers: an FAQ to train on, or queries to test one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kmatch.errors import UserError
from kmatch.formats.cells import as_name, quoted
from kmatch.formats.paths import find_one_file
from kmatch.settings.data import FileSettings
from kmatch.tables import column_names as known
from kmatch.tables.flagged import Side, ask, find_flagged_side, name_of
from kmatch.tables.record_columns import is_row_id
from kmatch.tables.rows import listed_texts, read_rows, require_encodable
from kmatch.tables.table import Table, open_table
from kmatch.tables.text_column import TextColumn
from kmatch.tables.writing import distinct_names

_QUESTIONS = (*known.QUESTIONS, "text", "sentence", "phrase")
_ANSWERS = (*known.ANSWERS, "label", "class", "tag", "category")
_MOST_BLANK_SHARE = 0.2

log = logging.getLogger(__name__)


class Question(NamedTuple):
    """A question, with an answer that is blank if it has none."""

    text: str
    answer: str


class QuestionsFile:
    """Reads one question a row, or several: in numbered columns, or as a list or lines in a cell.

    Args:
        path: The file.
        reading: How to read a table.
        flags: What the user passed for the questions' column and for the answers'.
        likely: The likeliest names of those two columns.
        role: What the flag of the questions' column is named after.

    Attributes:
        names: The names of the two columns.
        questions: Each `Question`, in order. A blank one keeps its place.
        rows: For each question, its row's cells by name.
    """

    def __init__(
        self,
        path: Path,
        reading: FileSettings,
        flags: Sequence[str | None] = (None, None),
        likely: Sequence[str] = (),
        role: str = "query",
    ) -> None:
        names = [*filter(None, flags), *likely, *_QUESTIONS, *_ANSWERS]
        table = open_table(path, reading, names)
        question, answer = _find_columns(table, flags, likely, role)
        self.names = table.names[question[0]], name_of(table, answer)
        used = ", ".join(table.names[at] for at in question)
        log.info(f"Columns: question = {used}; answer = {self.names[1]}, in {path}")
        self.questions: list[Question] = []
        self.rows: list[dict[str, Any]] = []
        headings = distinct_names(table.names, [])
        kept = [at for at in range(len(headings)) if at not in question[1:]]
        for row in read_rows(table, [answer], keep_blank=True):
            cells = (text for at in question for text in listed_texts(table, row, at))
            for text in [each for cell in cells for each in _questions_in(cell)] or [""]:
                self.questions.append(Question(text, row.texts[0]))
                require_encodable(table, row._replace(texts=[text, *row.texts]))
                own = dict(zip(self.names, self.questions[-1], strict=True))
                self.rows.append({headings[at]: row.cells[at] for at in kept} | own)


def _questions_in(cell: str) -> list[str]:
    """Returns the cell's lines if each one ends as a question does, and otherwise its text."""
    lines = list(filter(None, map(str.strip, cell.splitlines())))
    return lines if all(line.endswith(("?", "？", "؟")) for line in lines) else [cell]


def answered(questions: Sequence[tuple[str, str]], subject: object) -> list[str]:
    """Returns an FAQ's questions, with blanks for those that have no answer, which must be few.

    Many are the sign of merged cells in a spreadsheet, where only the first row has the answer.
    """
    if blank := [text for text, answer in questions if text and not answer]:
        problem = f"{len(blank):,} questions in {subject} have no answer, such as "
        problem += f"{quoted(blank[0])}."
        if len(blank) > _MOST_BLANK_SHARE * len(questions):
            raise UserError(f"{problem} Repeat the answer on each of its rows, or remove them.")
        log.warning(f"Warning: {problem} They are left out.")
    return [text if answer else "" for text, answer in questions]


def read_unanswerable(
    pattern: str | None, reading: FileSettings, flag: str | None, likely: Sequence[str]
) -> list[Question]:
    """Returns the queries of any `unanswerable_file`, each with a blank answer."""
    if pattern is None:
        return []
    path = find_one_file(pattern, "unanswerable_file")
    texts = TextColumn(path, reading, "query", flag, [*likely, *_QUESTIONS]).texts()
    return [Question(text, "") for text in texts if text]


def _find_columns(
    table: Table, flags: Sequence[str | None], likely: Sequence[str], role: str
) -> tuple[Side, Side]:
    """Returns the two columns by their flags, by their names, or because there is no other."""
    places = {as_name(name): at for at, name in enumerate(table.names)}
    roles, usual = (role, "answer"), ([*likely[:1], *_QUESTIONS], [*likely[1:], *_ANSWERS])
    found = [find_flagged_side(table, r, f) if f else () for r, f in zip(roles, flags, strict=True)]
    # Columns such as `Question 1` and `Question 2` each hold a way to ask.
    stems = {name: name.rstrip("0123456789") for name in places}
    numbered = tuple(at for name, at in places.items() if stems[name] in known.QUESTIONS)
    has_one_stem = len({stems[as_name(table.names[at])] for at in numbered}) == 1
    if not found[0] and len(numbered) > 1 and has_one_stem:
        found[0] = tuple(at for at in numbered if at not in found[1])
    for side, names in enumerate(usual):
        named = (places.get(as_name(name)) for name in names)
        free = [at for at in named if at is not None and at not in found[1 - side]]
        found[side] = found[side] or tuple(free[:1])
    missing = [side for side in (0, 1) if not found[side]]
    spare = [at for at in range(len(table.names)) if at not in found[0] + found[1]]
    if len(spare) > len(missing):
        spare = [at for at in spare if not is_row_id(table, at)]
    if missing and len(spare) != len(missing):
        problem = "cannot tell which columns hold the questions and their answers"
        ask(table, problem, *(roles[side] for side in missing))
    # Answers repeat more than questions do. If neither does, the question comes first.
    spare.sort(key=lambda at: -len({row[at] for row in table.sample}))
    for side, at in zip(missing, spare, strict=False):
        found[side] = (at,)
    return found[0], found[1]
