"""The interface that every kind of model source implements."""

import abc
from pathlib import Path
from typing import Self

from kmatch.errors import UserError
from kmatch.inference.runtime import Runtime
from kmatch.storage import artifacts
from kmatch.storage.metadata import ModelMetadata, SideChecksums
from kmatch.storage.run import Run


class ModelSource(abc.ABC):
    """A place that holds a model, such as a run or an export.

    A subclass is a frozen dataclass, so that sources can be compared and pickled. The defaults
    here suit a model that kmatch did not train.
    """

    @classmethod
    @abc.abstractmethod
    def find(cls, location: str) -> Self | None:
        """Returns the model that a user means by `location`, or None if it is of another kind."""

    @property
    @abc.abstractmethod
    def path(self) -> Path:
        """The model's folder, or its name on the hub."""

    @abc.abstractmethod
    def identity(self) -> str:
        """Returns a string that identifies the weights, and stays the same if they are moved."""

    @abc.abstractmethod
    def open(self, precision: str) -> tuple[ModelMetadata, Runtime]:
        """Loads the model. It computes in `precision`, unless it has a `fixed_precision`."""

    @property
    def fixed_precision(self) -> str | None:
        """The precision that the model was exported in, or None if the caller may choose one."""
        return None

    @property
    def run(self) -> Run | None:
        """The run that holds the model and its evaluations, if it is loaded from one."""
        return None

    @property
    def is_trained(self) -> bool:
        """Whether the model learned from the user's labels, or is used as it was published."""
        return True

    def training_columns(self) -> dict[str, str]:
        """Returns the names that the training file gave to `text_a` and `text_b`."""
        return {"text_a": "text_a", "text_b": "text_b"}

    def input_digests(self) -> list[str]:
        """Returns the digests of the labelled files that the model was made from, where known."""
        return []

    def side_checksums(self) -> SideChecksums:
        """Returns checksums of a sample of the training texts on each side, where known."""
        return {}

    def is_labelled_file(self, path: Path) -> bool:
        """Returns whether the model was trained or tested on the file at `path`."""
        return artifacts.fingerprint(path) in self.input_digests()

    def require_not_labelled_file(self, name: str | None, setting: str) -> None:
        """Refuses an output file that would replace the model's labelled pairs."""
        if name and (output := Path(name).expanduser()).is_file() and self.is_labelled_file(output):
            raise UserError(
                f"`{setting}={output}` holds the model's labelled pairs. Pass another name."
            )
