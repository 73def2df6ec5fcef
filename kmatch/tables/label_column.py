"""Decides whether a column that no flag names holds the labels."""

from collections.abc import Mapping

from kmatch.formats.cells import are_ids, are_names, are_numbers, as_name, quoted
from kmatch.tables import clues
from kmatch.tables import column_names as known
from kmatch.tables.clues import Cells
from kmatch.tables.table import UNNAMED


def doubt_about_label(
    name: str, others: Mapping[str, Cells], cells: Cells, texts: list[Cells], positive: str | None
) -> str | None:
    """Returns why the column `name` may not be the label, or None if it clearly is.

    Args:
        name: The column's name.
        others: The cells of the other columns that have no role, by name.
        cells: The column's cells.
        texts: The cells of text_a and of text_b.
        positive: The label that the user says means a match, if any.
    """
    is_named = as_name(name) in known.OTHER_LABELS
    are_verdicts = clues.are_verdicts(cells, positive)
    if is_named and are_verdicts:
        return None
    if _describes_one_text(cells, texts):
        return f"{quoted(name)} may describe one of the texts, and not the pair"
    if is_named:
        for other, values in others.items():
            is_rival = clues.are_verdicts(values) or clues.are_grades(values)
            if is_rival and _could_judge_pairs(other, values, texts):
                return f"both {quoted(name)} and {quoted(other)} could be the label"
        return None
    if known.is_negative(name):
        return f"{quoted(name)} may mark or number the wrong answers, and not be a label"
    if known.is_metadata(name) or clues.are_positions(cells, texts[0]):
        return f"{quoted(name)} may be a position or a detail of the row, and not a label"
    if are_verdicts or (is_unnamed(name) and are_numbers(list(filter(None, cells)))):
        return None
    return f"cannot tell whether {quoted(name)} is the label"


def looks_like_label(name: str, cells: Cells, texts: list[Cells], is_only_spare: bool) -> bool:
    """Returns whether a column, in a file that should hold only matches, marks some as wrong."""
    filled = list(filter(None, cells))
    values = set(filled)
    if known.mentions_label(name):
        are_ticks = len(values) == 1 and len(filled) < len(cells)
        if are_ticks or (len(values) == 1 and clues.says_no(filled[0])):
            return True
        are_scores = are_numbers(filled) or as_name(name) in known.LABELS
        return len(values) > 1 and (are_scores or len(values) <= known.MOST_VERDICTS)
    if not _could_judge_pairs(name, cells, texts):
        return False
    if is_unnamed(name):
        return not are_ids(filled) if are_numbers(filled) else len(values) <= known.MOST_VERDICTS
    differs_by_answer = clues.varies_within(cells, texts[0])
    if clues.are_verdicts(cells):
        return is_only_spare or differs_by_answer
    return differs_by_answer and clues.are_grades(cells) and any(map(clues.says_no, values))


def cannot_be_label(name: str, cells: Cells) -> bool:
    """Returns whether a column is so clearly something else that the file counts as unlabelled.

    That holds for ids, row numbers, unnamed blank columns, and words under a name like `topic`.
    """
    filled = list(filter(None, cells))
    if is_unnamed(name) or as_name(name) == "unnamed0":  # pandas saves its index under these.
        return not filled or (are_ids(filled) and all(map(str.isdecimal, filled)))
    if known.is_id(name) or as_name(name) in known.GROUPS:
        return not known.is_negative(name.lower().removesuffix("id"))
    return known.is_metadata(name) and not (are_numbers(filled) or clues.are_verdicts(filled))


def are_answers(cells: Cells) -> bool:
    """Returns whether the cells are too varied and too wordy to be the names of classes."""
    is_varied = len(set(cells)) > max(len(cells) / 2, known.MOST_VERDICTS)
    return is_varied and clues.are_sentences(cells) and not are_names(list(cells))


def _could_judge_pairs(name: str, cells: Cells, texts: list[Cells]) -> bool:
    varies = len(set(cells) - {""}) > 1
    is_other = known.is_id(name) or known.is_metadata(name) or as_name(name) in known.GROUPS
    return varies and not is_other and not _describes_one_text(cells, texts)


def _describes_one_text(cells: Cells, texts: list[Cells]) -> bool:
    """Returns whether the cells vary, yet a text has the same one whatever it is paired with."""
    text_a, text_b = texts
    return len(set(cells) - {""}) > 1 and any(
        clues.is_fixed_by(cells, side) and clues.varies_within(other, side)
        for side, other in [(text_a, text_b), (text_b, text_a)]
    )


def is_unnamed(name: str) -> bool:
    return name.startswith(UNNAMED) or name.isdecimal()  # pandas numbers unnamed columns.
