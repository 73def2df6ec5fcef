"""Reads labels as they were typed, and decides which task they describe."""

import array
import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from kmatch.data.pairs import LabelSchema
from kmatch.errors import UserError
from kmatch.formats.cells import quoted
from kmatch.ingestion import typos
from kmatch.tables.label_words import FALSE, MATCHES, PLACEHOLDERS, TRUE, Key, label_key
from kmatch.tasks import Classification, Ranking, task_for

MAX_LABELS = 1_000
WRONG, RIGHT = "0", "1"  # The labels that answers get in a file that has none.
_MOST_CHECKED_LABELS = 20  # With more labels than this, rare ones are not suspect.
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class TypedLabels:
    """Holds a split's labels before the task is known. `where` gives a row's file and line."""

    def __init__(self, where: Callable[[int], str]) -> None:
        self.where = where
        self._numbers = array.array("d")  # NaN for a word
        self._word_codes = array.array("h")  # -1 for a number
        self._codes: dict[str, int] = {}
        self._spellings: dict[Key, str] = {}
        self._unclear_comma: tuple[int, str] | None = None
        self._has_decimal_comma = False

    def append(self, text: str) -> None:
        key = label_key(text)
        if isinstance(key, str):
            if key not in self._codes:
                self._add_word(key, text)
            self._numbers.append(math.nan)
            self._word_codes.append(self._codes[key])
            return
        if "," in text and not self._has_decimal_comma:
            self._has_decimal_comma = not _MAYBE_THOUSANDS.fullmatch(text)
            self._unclear_comma = self._unclear_comma or (len(self._numbers), text)
        self._numbers.append(key)
        self._word_codes.append(-1)

    def _add_word(self, key: str, text: str) -> None:
        if len(self._codes) == MAX_LABELS:
            raise _too_many_labels(self.where(len(self._numbers)))
        self._codes[key] = len(self._codes)
        self._spellings[key] = text

    @property
    def words(self) -> list[str]:
        return list(self._codes)

    @property
    def numbers(self) -> np.ndarray:
        if self._unclear_comma and not self._has_decimal_comma:
            row, text = self._unclear_comma
            raise UserError(
                f"{self.where(row)}: the comma in the label {text!r} could mark decimals or "
                "thousands. Write labels with a decimal point and no thousands separator."
            )
        return np.frombuffer(self._numbers, np.float64)

    def distinct(self) -> list[Key]:
        """Returns the distinct labels: numbers in order, then words.

        It keeps at most `MAX_LABELS + 1` numbers, which is enough to show that there are too many.
        """
        numbers = np.unique(self.numbers[~np.isnan(self.numbers)])
        return [*numbers[: MAX_LABELS + 1].tolist(), *self.words]

    def rows_with(self, key: Key) -> np.ndarray:
        if isinstance(key, str):
            return np.frombuffer(self._word_codes, np.int16) == self._codes[key]
        return self.numbers == key

    def name(self, key: Key) -> str:
        """Returns a word as it was first typed, or a number in its shortest form."""
        return self._spellings[key] if isinstance(key, str) else repr(key + 0.0).removesuffix(".0")

    def refuse(self, key: Key, problem: str, remedy: str = "") -> UserError:
        name = self.name(key)
        return UserError(
            f"{self.where(int(self.rows_with(key).argmax()))}: the label {quoted(name)} {problem}. "
            f"Correct it, or leave such rows out with `ignore_label={quoted(name)}`{remedy}."
        )


def infer_schema(
    train: TypedLabels,
    *,
    task: str | None,
    positive_label: str | None,
    has_groups: bool,
    blank_labels: int = 0,
) -> LabelSchema:
    """Returns the task and its classes. The caller fills in the range of the labels."""
    keys = _merge_truths(train.distinct())
    if len(keys) < 2 and blank_labels:
        raise UserError(
            f"{train.where(0)}: the only label is {quoted(train.name(keys[0]))}, and "
            f"{blank_labels:,} rows have a blank one, which means that nobody judged them. If a "
            "blank means no match, write 0 in those cells and 1 in the others."
        )
    if len(keys) < 2:
        raise UserError(
            f"{train.where(0)}: every training pair has the label {quoted(train.name(keys[0]))}. "
            "A model cannot learn from one label. If all the pairs match, remove the label "
            "column, and kmatch will mine wrong answers for them. Otherwise add pairs with "
            "another label, or check `label_column`."
        )
    if task != "classification":
        _refuse_strays(train, keys, positive_label)
    if task is None:
        _refuse_rare_label(train, keys)
    task = task or ("ranking" if has_groups else _infer_task(train, keys))
    are_grades = task == "ranking" and len(keys) > 2 and not train.words and not positive_label
    if task == "regression" or are_grades:
        if positive_label is not None:
            raise UserError("`positive_label` does not apply to regression. Leave it out.")
        if are_grades and (lowest := float(train.numbers.min())) > 0:
            raise UserError(
                f"{train.where(int(train.numbers.argmin()))}: the lowest grade is "
                f"{train.name(lowest)}, but in ranking only 0 is a wrong answer, so every model "
                "would score perfectly. Give wrong answers the grade 0, name the one right grade "
                "with `positive_label`, or learn the grades with `task=regression`."
            )
        return LabelSchema(task)
    if len(keys) > MAX_LABELS:
        raise _too_many_labels(train.where(0))
    names = tuple(sorted(map(train.name, keys)))
    positive = _find_positive(names, positive_label)
    if positive is None and (len(names) == 2 or task == "ranking"):
        other_task = ", or pass `task=classification`" if len(names) > 2 else ""
        raise UserError(
            f"Which of the labels {_listed(names)} means a match? "
            f"Name it with `positive_label{other_task}`."
        )
    if task == "ranking" and len(names) > 2 and positive_label is None:
        raise UserError(
            f"Ranking needs two labels or numeric grades, not {_listed(names)}. Name the right "
            "answers' label with `positive_label`, or pass `task=classification`."
        )
    return LabelSchema(task, names, positive)


def implied_schema(task: str | None, positive_label: str | None) -> LabelSchema:
    """Returns the schema of a training file with no labels, whose answers are right or wrong."""
    if positive_label not in (None, RIGHT):
        raise UserError("The training file has no labels, so `positive_label` does not apply.")
    return LabelSchema(task or Ranking.name, (WRONG, RIGHT), RIGHT)


def wrong_and_right(schema: LabelSchema, where: str) -> tuple[str, str]:
    """Returns the labels that `schema` gives to a wrong answer and to a right one."""
    others = [label for label in schema.labels if label != schema.positive_label]
    if schema.task == Ranking.name and not schema.labels:
        return WRONG, RIGHT
    if schema.task == Ranking.name or (schema.task == Classification.name and len(others) == 1):
        return others[0], schema.positive_label or RIGHT
    raise UserError(
        f"{where} has no labels, only right and wrong answers, which suit ranking or two classes. "
        f"This task is {schema.task}: add a label column, or train another `task`."
    )


def _merge_truths(keys: list[Key]) -> list[Key]:
    """Makes two classes of labels that all say yes or no, however they spell it."""
    if not (TRUE | FALSE).issuperset(keys):
        return keys
    return list({key in TRUE: key for key in reversed(keys)}.values())


def _refuse_strays(train: TypedLabels, keys: list[Key], positive_label: str | None) -> None:
    """Stops a `?`, an `N/A` or one word among numbers from quietly becoming a class."""
    if len(keys) == 2 and positive_label is not None:
        return
    words = [key for key in keys if isinstance(key, str)]
    remedy = ". If it is a class, pass `task=classification`"
    for word in words:
        if word in PLACEHOLDERS or not any(map(str.isalpha, word)):
            raise train.refuse(word, "is neither a number nor the name of a class", remedy)
    if words and len(words) < len(keys) and not (TRUE | FALSE).issuperset(keys):
        if np.isnan(train.numbers).mean() > 0.5:
            raise train.refuse(keys[0], "is a number, unlike most labels", remedy)
        raise train.refuse(words[0], "is not a number, unlike most labels", remedy)


def _refuse_rare_label(train: TypedLabels, keys: list[Key]) -> None:
    """Stops a slip from adding a class, or from turning two classes into grades or scores."""
    if not 2 < len(keys) <= _MOST_CHECKED_LABELS:
        return
    counts = {key: int(train.rows_with(key).sum()) for key in keys}
    rare = [key for key in keys if counts[key] < typos.RARE_ROWS]
    common = [key for key in keys if key not in rare]
    could_be_classes = len(common) == 2 or (len(common) > 2 and train.words)
    is_slip = sum(counts[key] for key in rare) <= typos.RARE_SHARE * sum(counts.values())
    if rare and could_be_classes and is_slip:
        others = _listed(map(train.name, common))
        remedy = ". If it is meant, pass `task`"
        raise train.refuse(rare[0], f"looks like a typo: nearly all rows have {others}", remedy)


def _infer_task(train: TypedLabels, keys: list[Key]) -> str:
    if len(keys) == 2 or train.words:
        return "classification"
    if (train.numbers % 1).any():
        return "regression"
    raise UserError(
        f"The labels {_listed(map(train.name, keys))} could be classes, grades or scores. "
        "Pass `task=classification`, `task=ranking` or `task=regression`."
    )


def _find_positive(names: Sequence[str], given: str | None) -> str | None:
    classes = _index_classes(names)
    if given is not None:
        if label_key(given) not in classes:
            raise UserError(f"`positive_label={given}` is not among the labels: {_listed(names)}.")
        return names[classes[label_key(given)]]
    if len(names) == 2 and 1.0 in classes and (0.0 in classes or -1.0 in classes):
        return names[classes[1.0]]  # Against 2, or in 0-1-2, a 1 is just another class.
    matches = [name for name in names if label_key(name) in MATCHES]
    return matches[0] if len(matches) == 1 else None


def _index_classes(names: Sequence[str]) -> dict[Key, int]:
    """Returns the index of the class that each spelling stands for."""
    classes = {label_key(name): index for index, name in enumerate(names)}
    true, false = TRUE.intersection(classes), FALSE.intersection(classes)
    if len(names) == 2 and true and false:
        return dict.fromkeys(TRUE, classes[true.pop()]) | dict.fromkeys(FALSE, classes[false.pop()])
    return classes


def encode_labels(labels: TypedLabels, schema: LabelSchema) -> np.ndarray:
    """Returns `float64[rows]`: each row's class index, grade or value, as the task requires."""
    is_ranking = isinstance(task_for(schema), Ranking)
    if not schema.labels:
        if labels.words:
            raise labels.refuse(labels.words[0], f"is not a number, which {schema.task} needs")
        if is_ranking and (lowest := float(labels.numbers.min())) < 0:
            raise labels.refuse(lowest, "is negative, but grades start at 0 for a wrong answer")
        if (outlier := typos.far_outlier(labels.numbers)) is not None:
            raise labels.refuse(outlier, "is far from all the other labels, and looks like a typo")
        return labels.numbers
    classes = _index_classes(schema.labels)
    stored = np.empty(len(labels.numbers))
    for key in labels.distinct():
        if key not in classes:
            raise labels.refuse(key, f"is not among the training labels ({_listed(schema.labels)})")
        is_right = schema.labels[classes[key]] == schema.positive_label
        stored[labels.rows_with(key)] = is_right if is_ranking else classes[key]
    return stored


def _too_many_labels(where: str) -> UserError:
    return UserError(
        f"{where}: the label column has more than the limit of {MAX_LABELS:,} classes. "
        "Check `label_column`; for scores, pass `task=regression`."
    )


def _listed(names: Iterable[str], limit: int = 8) -> str:
    shown = list(map(quoted, names))
    return ", ".join(shown[:limit] + ["..."] * (len(shown) > limit))
