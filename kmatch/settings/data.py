"""The settings that say which files to read, and what their columns and labels mean."""

import dataclasses

from kmatch import tasks
from kmatch.errors import UserError
from kmatch.settings.options import Options, fields_of, option

DATASETS = ("wikiqa", "trecqa", "sick", "snli", "scitail", "quora", "stsb")
TASKS = tuple(tasks.BY_NAME)
TRECQA_VARIANTS = ("raw", "clean", "raw-train", "clean-train")
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "none": ""}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableSettings(Options):
    """How to turn a file into rows."""

    encoding: str = option("utf-8", "The encoding of text files.")
    header: str = option("auto", "Whether a row names the columns.", ("auto", "yes", "no"))
    sheet: str | None = option(None, "The sheet to read. For several workbooks, write A,B.")
    separator: str = option(
        "auto",
        "What separates the cells of a text file. With none, each line is one text.",
        ("auto", *SEPARATORS),
    )

    @property
    def reading(self) -> "FileSettings":
        """These four settings alone, with no column named."""
        return FileSettings(**{name: getattr(self, name) for name in fields_of([TableSettings])})

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise UserError(
                "`encoding` must name an encoding, such as utf-8, utf-16 or cp1252. "
                f"Received: {self.encoding!r}."
            ) from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileSettings(TableSettings):
    """How to read a table of pairs. A column that is not named here is found by kmatch."""

    text_a_column: str | None = option(
        None,
        "The query's column: a name or a 1-based position. Several make a record.",
        columns=True,
    )
    text_b_column: str | None = option(None, "The candidate's column or columns.", columns=True)
    label_column: str | None = option(None, "The label's column.")
    group_column: str | None = option(None, "The column that says which rows share a query.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataSettings(FileSettings):
    """Names a run's data. With neither a file nor a dataset, that is the bundled sample."""

    train_file: str | None = option(None, "Labelled pairs to train on: a path or a glob.")
    dev_file: str | None = option(
        None, "Pairs that choose the checkpoint. By default, some of train."
    )
    test_file: str | None = option(None, "Held-out pairs to report the final figures on.")
    dev_fraction: float = option(0.1, "The share of train that becomes dev.", above=0, below=1)
    dataset: str | None = option(None, "A public dataset in its published layout.", DATASETS)
    data_dir: str | None = option(None, "The folder that holds `dataset`.")
    dataset_variant: str | None = option(
        None,
        "TrecQA's dev and test sets, raw by default; '-train' trains on TRAIN, not TRAIN-ALL.",
        TRECQA_VARIANTS,
    )
    paired_columns: bool = option(
        True, "With no column flag, read all names like title_a and title_b.", before=False
    )
    task: str | None = option(None, "What to learn. By default, the labels decide.", TASKS)
    positive_label: str | None = option(None, "The class that means 'match'.")
    ignore_label: tuple[str, ...] = option((), "A label whose rows are left out. Can be repeated.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset and (self.train_file or self.dev_file or self.test_file):
            raise UserError("Pass either `dataset` or files such as `train_file`, not both.")
        if bool(self.dataset) != bool(self.data_dir):
            raise UserError("`dataset` and `data_dir` go together: pass both.")
        if (self.dev_file or self.test_file) and not self.train_file:
            raise UserError("`dev_file` and `test_file` need a `train_file`.")
        if self.dataset_variant and self.dataset != "trecqa":
            raise UserError("`dataset_variant` applies only to `dataset=trecqa`.")
