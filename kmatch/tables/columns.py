"""Finds which of a table's columns hold the texts, the label and the group."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.formats.cells import are_classes, are_ids, are_numbers, as_name, quoted
from kmatch.settings.data import DataSettings, FileSettings
from kmatch.tables import clues
from kmatch.tables import column_names as known
from kmatch.tables.flagged import Side, ask, find_flagged, find_flagged_side, name_of, question
from kmatch.tables.label_column import (
    are_answers,
    cannot_be_label,
    doubt_about_label,
    looks_like_label,
)
from kmatch.tables.label_words import label_key
from kmatch.tables.query_column import order_of_texts
from kmatch.tables.record_columns import describing_columns, find_records, trained_columns
from kmatch.tables.table import ROLES, UNNAMED, Table
from kmatch.tables.triplets import holds_triplets, negative_columns

_NO_LABEL = (
    "If every row is a match, keep only the two texts. If a column holds wrong answers, "
    "name it 'negative'."
)


@dataclasses.dataclass(frozen=True)
class Columns:
    """Holds the 0-based position of each role. Triplets and matching pairs have no label."""

    text_a: int
    text_b: int
    label: int | None = None
    group: int | None = None
    negatives: tuple[int, ...] = ()  # The wrong answers of triplets, whose text_b is the right one.
    # All the columns of each side that is a record. The side's own field has the first of them.
    records: Mapping[str, Side] = dataclasses.field(default_factory=dict)

    @property
    def texts(self) -> tuple[int | Side, int | Side]:
        """The positions of text_a and text_b."""
        return self.records.get("text_a", self.text_a), self.records.get("text_b", self.text_b)

    @property
    def in_use(self) -> list[int | Side]:
        """The positions of the two texts, then of the label and the group if they were found."""
        return [*self.texts, *(at for at in (self.label, self.group) if at is not None)]

    @property
    def positions(self) -> set[int]:
        """Every column that is read."""
        roles = {at for role in ROLES if (at := getattr(self, role)) is not None}
        return roles.union(self.negatives, *self.records.values())

    def unused(self, table: Table) -> list[str]:
        return [name for at, name in enumerate(table.names) if at not in self.positions]

    def named(self, table: Table) -> dict[str, str]:
        """Returns the column name of each role that was found."""
        found = {role: getattr(self, role) for role in ROLES}
        names = {role: table.names[at] for role, at in found.items() if at is not None}
        names |= {role: name_of(table, side) for role, side in self.records.items()}
        if self.negatives:
            names["negative"] = ", ".join(table.names[at] for at in self.negatives)
        return names


class UnclearSidesError(UserError):
    """The two texts were found, but not which is the query. `columns` has the likelier order."""

    columns: Columns


def find_columns(
    table: Table,
    settings: FileSettings,
    *,
    labelled: bool = True,
    preferred: Mapping[str, str] | None = None,
) -> Columns:
    """Settles each role by its flag, else by its `preferred` name, a usual name or the content.

    With `labelled`, the result lacks a label only if the table holds triplets, or if no column
    could be one. Raises a `UserError` that lists the columns wherever that would take a guess.
    """
    sides = find_records(table, settings, preferred or {})
    # The other roles are settled on a view in which each record is only its first column.
    hidden = {at for side in sides.values() for at in side[1:]}
    sample = [["" if at in hidden else c for at, c in enumerate(row)] for row in table.sample]
    firsts: dict[str, Any] = {f"{role}_column": str(side[0] + 1) for role, side in sides.items()}
    view = dataclasses.replace(table, sample=sample), dataclasses.replace(settings, **firsts)
    columns = _find_single(*view, labelled, preferred or {}, hidden)
    sizes = sum(len(side) - 1 for side in sides.values())
    if len(hidden | columns.positions) < len(columns.positions) + sizes:
        ask(table, "a column of a record has another role too", *sides)
    if columns.negatives and "text_b" in sides:
        ask(table, "the answers of triplets cannot be records", "text_b")
    return dataclasses.replace(columns, records=sides)


def _find_single(
    table: Table,
    settings: FileSettings,
    labelled: bool,
    preferred: Mapping[str, str],
    in_records: Collection[int],
) -> Columns:
    """Finds one column for each role. Those `in_records` are taken already."""
    roles = ROLES if labelled else ROLES[:2]
    found = _flagged(table, settings, roles)
    flagged = set(found)
    names = [(role, [as_name(n)]) for role, n in preferred.items() if not n.startswith(UNNAMED)]
    negatives: tuple[int, ...] = ()
    if labelled and holds_triplets(table, found.values()):
        negatives = negative_columns(table, found.values())
        roles = ROLES[:2]
        names.append(("text_b", list(known.POSITIVES)))
    for role, choices in [*names, *known.in_order_of_trust(table.names)]:
        matches = [at for at in _spare(table, found) if as_name(table.names[at]) in choices]
        if role in roles and role not in found and table.has_header and matches:
            if len(matches) > 1:
                ask(table, f"more than one column could be {role}", role)
            found[role] = matches[0]

    if missing := [role for role in ROLES[:2] if role not in found]:
        unclaimed = {at: c for at, c in _unclaimed(table, found).items() if at not in negatives}
        texts = _likely_texts(unclaimed, len(missing))
        if len(texts) != len(missing):
            ask(table, "cannot tell which columns hold the two texts", *missing)
        found.update(zip(missing, texts[::-1] if _came_b_first(preferred) else texts, strict=True))
        if flagged.isdisjoint(ROLES[:2]):
            found["text_a"], found["text_b"] = _query_first(table, found, missing, preferred)
    if negatives:
        _require_right_answers(table, found["text_b"])
        _require_no_label(table, found, negatives)
        return Columns(**found, negatives=negatives, records={})
    spare = [at for at in _spare(table, found) if at not in in_records]
    if labelled and "label" not in found and _has_only_matches(table, settings, found, spare):
        return Columns(found["text_a"], found["text_b"])
    if labelled and "label" not in flagged:
        found["label"] = _clear_label(table, settings, found, preferred.get("label"))
    if labelled:
        _require_label_that_is_no_answer(table, found["label"])
    if "group" in found.keys() - flagged - preferred.keys():
        _require_group_of_one_query(table, settings, found)
    return Columns(**found, negatives=(), records={})


def _flagged(table: Table, settings: FileSettings, roles: Sequence[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for role in roles:
        if flag := getattr(settings, f"{role}_column"):
            at = find_flagged(table, role, flag)
            if at in found.values():
                ask(table, f"`{role}_column={flag}` already has another role", role)
            found[role] = at
    return found


def _query_first(
    table: Table, found: Mapping[str, int], guessed: list[str], preferred: Mapping[str, str]
) -> tuple[int, int]:
    texts = found["text_a"], found["text_b"]
    if order := order_of_texts(table, texts, found.get("group"), guessed, preferred):
        return order
    names = " or ".join(quoted(table.names[at]) for at in texts)
    problem = f"cannot tell whether {names} is the query"
    error = UnclearSidesError(question(table, problem, *ROLES[:2]))
    error.columns = Columns(**found, negatives=(), records={})
    raise error


def _require_no_label(table: Table, found: Mapping[str, int], negatives: Sequence[int]) -> None:
    """Refuses triplets that also have a label, since one of the two would be ignored."""
    labels = [found["label"]] if "label" in found else []
    # Beside a column named as the right answer, a label is only a detail, such as a model's score.
    if as_name(table.names[found["text_b"]]) not in known.POSITIVES:
        labels += [
            at
            for at in _spare(table, found)
            if at not in negatives
            and looks_like_label(table.names[at], _cells(table, at), _texts(table, found), True)
        ]
    if labels:
        label, negative = (quoted(table.names[at]) for at in (labels[0], negatives[0]))
        raise UserError(
            f"{table.origin} has both a label, {label}, and wrong answers, {negative}. Remove "
            "the label's column and any `label_column` to read triplets, or remove the wrong "
            "answers to read labelled pairs."
        )


def _has_only_matches(
    table: Table, settings: FileSettings, found: Mapping[str, int], spare: list[int]
) -> bool:
    """Returns whether no column could be a label, so that every row counts as a match."""
    if not all(cannot_be_label(table.names[at], _cells(table, at)) for at in spare):
        return False
    for role in ROLES[:2]:
        _require_right_answers(table, found[role])
    if settings.group_column:
        raise UserError(f"{table.origin} has no labels, so `group_column` does not apply.")
    return True


def _require_right_answers(table: Table, at: int) -> None:
    if known.is_negative(table.names[at]):
        raise UserError(
            f"{table.origin}: {quoted(table.names[at])} holds wrong answers, so these pairs are "
            "not matches. Add a label, or name a column of right answers with `text_b_column`."
        )


def _require_label_that_is_no_answer(table: Table, at: int) -> None:
    cells = _cells(table, at)
    if are_answers(cells) or (at in negative_columns(table, ()) and not are_classes(cells)):
        raise UserError(
            f"{table.origin}: {quoted(table.names[at])} holds texts, not labels. If they are "
            "wrong answers, name the column 'negative' and pass no `label_column`."
        )


def _clear_label(
    table: Table, settings: FileSettings, found: Mapping[str, int], trained_name: str | None
) -> int:
    """Returns the label's position when no flag gives it, and asks if there is any doubt."""
    unclaimed = _unclaimed(table, found)
    labels = [found["label"]] if "label" in found else []
    labels = labels or [at for at, cells in unclaimed.items() if not are_ids(cells)]
    if len(labels) != 1:
        ask(table, "cannot tell which column holds the label", "label", other_way=_NO_LABEL)
    [at] = labels
    name = table.names[at]
    if as_name(name) in (*known.LABELS, as_name(trained_name or "")):
        return at

    data = settings if isinstance(settings, DataSettings) else DataSettings()
    ignored = set(map(label_key, data.ignore_label))
    cells = ["" if label_key(cell) in ignored else cell for cell in _cells(table, at)]
    others = {table.names[other]: _cells(table, other) for other in unclaimed if other != at}
    if doubt := doubt_about_label(name, others, cells, _texts(table, found), data.positive_label):
        ask(table, doubt, "label", other_way=_NO_LABEL)
    return at


def _require_group_of_one_query(
    table: Table, settings: FileSettings, found: Mapping[str, int]
) -> None:
    """Refuses a column named `group` that may hold topics, as it would make the task ranking."""
    name = table.names[found["group"]]
    queries, groups = (set(_cells(table, found[role])) for role in ("text_a", "group"))
    has_task = isinstance(settings, DataSettings) and settings.task
    if as_name(name) == "group" and not has_task and len(queries) >= 2 * len(groups) > 0:
        raise UserError(
            f"{table.origin}: rows with the same {quoted(name)} have different queries. If they "
            "are one query's candidates, pass `task=ranking`. If the column holds topics, pass "
            "`task=classification` or `task=regression`, or rename it."
        )


def _cells(table: Table, at: int) -> list[str]:
    return [row[at] for row in table.sample]


def _texts(table: Table, found: Mapping[str, int]) -> list[clues.Cells]:
    return [_cells(table, found[role]) for role in ROLES[:2]]


def _spare(table: Table, found: Mapping[str, int]) -> list[int]:
    return [at for at in range(len(table.names)) if at not in found.values()]


def _unclaimed(table: Table, found: Mapping[str, int]) -> dict[int, list[str]]:
    """Returns the filled cells of each column that has no role, is not empty and is not an id."""
    filled = {at: list(filter(None, _cells(table, at))) for at in _spare(table, found)}
    return {at: cells for at, cells in filled.items() if cells and not known.is_id(table.names[at])}


def find_text_column(
    table: Table, role: str, flag: str | None, likely: Sequence[str], whole_record: bool = False
) -> Side:
    """Returns the columns that `flag` names, else the first `likely` ones, else the only text.

    With `whole_record`, the last resort is all that describe a row. If the first of `likely` names
    a model's record, the result has as many columns.
    """
    trained = records.names_of(likely[0]) if likely else []
    found = (trained_columns(table, name) for name in likely)
    side = find_flagged_side(table, role, flag) if flag else next(filter(None, found), ())
    if len(trained) > 1 and len(side) != len(trained) and likely[0] not in table.names:
        ask(table, f"the model needs {len(trained)} columns, for {', '.join(trained)}", role)
    if side or whole_record:
        return side or describing_columns(table, role)
    named = {at: name for at, name in enumerate(table.names) if not known.is_id(name)}
    samples = {at: [row[at] for row in table.sample if row[at]] for at in named}
    texts = _likely_texts({at: cells for at, cells in samples.items() if cells}, 1)
    if len(texts) != 1 and (len(table.names) > 1 or not named):
        ask(table, f"cannot tell which column holds the {role}", role)
    return (texts[0] if texts else 0,)


def _came_b_first(preferred: Mapping[str, str] | None) -> bool:
    """Returns whether the training file had no header, and had text_b before text_a.

    Positions can differ in a new file, as when it has no label, but the order should not.
    """
    a, b = ((preferred or {}).get(role, "").removeprefix(UNNAMED) for role in ROLES[:2])
    return a.isdecimal() and b.isdecimal() and int(b) < int(a)


def _likely_texts(columns: dict[int, list[str]], wanted: int) -> list[int]:
    """Returns the non-numeric columns. If they exceed `wanted`, it omits those of class names."""
    texts = [at for at, cells in columns.items() if not are_numbers(cells)]
    return [at for at in texts if len(texts) <= wanted or not are_classes(columns[at])]
