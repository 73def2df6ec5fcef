"""Reading an FAQ's file: its entries, and which of them share an answer."""

import collections
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kmatch.formats.cells import as_name, folded
from kmatch.settings.data import FileSettings
from kmatch.settings.search import FAQSettings
from kmatch.storage import artifacts
from kmatch.storage.metadata import SharedAnswers
from kmatch.tables.column_names import ANSWERS
from kmatch.tables.flagged import Side, find_flagged_side, name_of
from kmatch.tables.rows import read_rows
from kmatch.tables.table import Table
from kmatch.tables.text_column import TextColumn


class AnswerColumn(NamedTuple):
    """The column of an FAQ's file that holds each row's answer."""

    name: str
    texts: list[str]

    def shared(self, entries: list[str]) -> SharedAnswers:
        """Returns a record of which of the `entries`, one for each row, share an answer."""
        giving = collections.defaultdict(set)
        for entry, answer in zip(entries, map(folded, self.texts), strict=True):
            if entry and answer:
                giving[answer].add(entry)
        groups = sorted(sorted(group) for group in giving.values() if len(group) > 1)
        return {"column": self.name, "groups": artifacts.fingerprint(groups)}


class CandidatesFile:
    """Reads a table of candidates.

    Args:
        origin: The file, or a function that opens a table in memory.
        settings: They may name the column of the entries, and that of the answers.
        reading: How to read a table.
        likely: The entries' likeliest names.
        likely_answers: Names that the answers may have, besides the usual ones.

    Attributes:
        answer_column: The answers that the user named, if any.
        answers: Those, or else the column that has a name such as `answer`, if any.
    """

    def __init__(
        self,
        origin: Path | Callable[[], Table],
        settings: FAQSettings,
        reading: FileSettings,
        likely: Sequence[str],
        likely_answers: Sequence[str] = (),
    ) -> None:
        flag = settings.candidate_column
        self.column = TextColumn(origin, reading, "candidate", flag, likely, is_logged=False)
        self.path = self.column.path
        side = self.column.spare_named([*map(as_name, likely_answers), *ANSWERS])
        answers: Side = () if side is None else (side,)
        if settings.answer_column is not None:
            answers = find_flagged_side(self.column.open(), "answer", settings.answer_column)
        self.column.log_columns(answer=answers[0] if answers else None)
        self.texts = self.column.texts()
        self.answers = self._read(answers) if answers else None
        self.answer_column = None if settings.answer_column is None else self.answers

    def answers_named(self, name: str) -> AnswerColumn | None:
        """Returns the column called `name` as the answers, or None if the file has none."""
        found = [at for at, own in enumerate(self.column.names) if as_name(own) == as_name(name)]
        return self._read((found[0],)) if found else None

    def likely_answers(self) -> Iterator[AnswerColumn]:
        """Yields the `answers`, or else every column that could hold them."""
        if self.answers:
            yield self.answers
        else:
            columns = filter(None, map(self.answers_named, self.column.names))
            yield from (column for column in columns if column.texts != self.texts)

    def _read(self, side: Side) -> AnswerColumn:
        table = self.column.open()
        texts = [row.texts[0] for row in read_rows(table, [side], keep_blank=True)]
        return AnswerColumn(name_of(table, side), texts)
