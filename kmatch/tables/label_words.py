"""Lists the usual spellings of labels."""

import functools

from kmatch.formats.cells import as_number, folded

Key = float | str  # A normalised label: `1` equals `1.0`, and `Yes` equals `yes`.

TRUE: set[Key] = {1.0, "true", "yes", "y"}

FALSE: set[Key] = {0.0, "false", "no", "n"}

MATCHES = {"true", "yes", "entailment", "entails", "match", "duplicate", "paraphrase", "relevant"}

PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null"}


@functools.lru_cache(maxsize=4096)
def label_key(text: str) -> Key:
    number = as_number(text)
    return folded(text) if number is None else number
