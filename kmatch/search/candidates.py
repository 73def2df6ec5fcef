"""Reading an FAQ's file: its entries, and which of them share an answer."""

import collections
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kmatch.formats.cells import as_name, as_text, folded
from kmatch.formats.paths import find_one_file
from kmatch.settings.data import FileSettings
from kmatch.settings.search import FAQSettings
from kmatch.storage import artifacts
from kmatch.storage.metadata import SharedAnswers
from kmatch.tables.text_column import TextColumn

_ANSWER_NAMES = ("answer", "answers", "reply", "response")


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
    """Reads the `candidates_file`.

    Args:
        settings: They name the file and, optionally, the column of its entries.
        reading: How to read a table.
        columns: The model's training columns. That of `text_b` is the entries' likeliest name.
        answer_column: The name or position of the answers' column, if the user gave one.
    """

    def __init__(
        self,
        settings: FAQSettings,
        reading: FileSettings,
        columns: Mapping[str, str],
        answer_column: str | None = None,
    ) -> None:
        self.path = find_one_file(settings.candidates_file or "", "candidates_file")
        flag, likely = settings.candidate_column, [columns["text_b"]]
        self.column = TextColumn(self.path, reading, "candidate", flag, likely)
        self.texts = self.column.texts()
        self.answers, self.answer_column = None, None
        if answer_column is not None:
            found = TextColumn(self.path, reading, "answer", answer_column, [flag or ""])
            self.answers = found.texts()
            by_position = {str(at): name for at, name in enumerate(found.names, 1)}
            name = by_position.get(answer_column, answer_column)
            self.answer_column = AnswerColumn(name, self.answers)

    def answers_named(self, name: str) -> AnswerColumn | None:
        """Returns the column called `name` as the answers, or None if the file has none."""
        for at, own in enumerate(self.column.names):
            if as_name(own) == as_name(name):
                return AnswerColumn(own, [as_text(cells[at]) for _, cells in self.column.rows()])
        return None

    def likely_answers(self) -> Iterator[AnswerColumn]:
        """Yields the user's `answer_column`, or else columns with a name like it, or else all."""
        if self.answer_column:
            yield self.answer_column
            return
        columns = filter(None, map(self.answers_named, self.column.names))
        others = [column for column in columns if column.texts != self.texts]
        yield from [column for column in others if as_name(column.name) in _ANSWER_NAMES] or others
