"""Decides which of two text columns holds the queries, when no flag says."""

from collections.abc import Mapping, Sequence

from kmatch.formats.cells import as_name
from kmatch.tables import clues
from kmatch.tables import column_names as known
from kmatch.tables.label_column import is_unnamed
from kmatch.tables.table import Table


def order_of_texts(
    table: Table,
    texts: tuple[int, int],
    group: int | None,
    guessed: Sequence[str],
    preferred: Mapping[str, str],
) -> tuple[int, int] | None:
    """Returns the positions of text_a and text_b, or None if their order would be a guess.

    Args:
        table: The table.
        texts: The two positions, in the order that their names or the file suggest.
        group: The position of the group column, if there is one.
        guessed: The roles, of `text_a` and `text_b`, that no name has settled.
        preferred: Each role's name in the training file, if this is another file.
    """
    a, b = texts
    name_a, name_b = table.names[a], table.names[b]
    cells = {at: [row[at] for row in table.sample] for at in texts}
    if group is not None:
        groups = [row[group] for row in table.sample]
        for query, other in [(a, b), (b, a)]:
            if clues.is_fixed_by(cells[query], groups) and clues.varies_within(
                cells[other], groups
            ):
                return query, other

    evidence = clues.query_evidence(cells[a], cells[b])
    if len(guessed) == 1:
        [role] = guessed
        named, unknown = (name_b, name_a) if role == "text_a" else (name_a, name_b)
        # A `question` can be the user's own, or the FAQ entry that it is matched with.
        is_plain = as_name(named) != "question" or (a < b and (evidence >= 0 or role == "text_a"))
        return texts if is_plain and known.side_of(unknown) in (None, role) else None
    if is_unnamed(name_a):
        is_laid_out_as_train = is_unnamed(preferred.get("text_a", ""))
        return texts if is_laid_out_as_train or evidence >= 0 else None
    for first, second in [(a, b), (b, a)]:
        if known.are_numbered(table.names[first], table.names[second]):
            return first, second
    # Under other names than in training, the texts may also have changed places.
    return texts if evidence > 0 or (evidence == 0 and not preferred) else None
