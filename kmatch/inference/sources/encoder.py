"""A published encoder or cross-encoder as the source of a model."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Self

from kmatch.backbones import hub
from kmatch.inference.sources.checkpoint import CheckpointSource
from kmatch.storage import exports
from kmatch.storage.metadata import Json

if TYPE_CHECKING:
    from kmatch.evaluation.checkpoint import Checkpoint
    from kmatch.tokenization.tokenizers import Tokenizer


@dataclasses.dataclass(frozen=True)
class EncoderSource(CheckpointSource):
    """An encoder or a cross-encoder on the hub or in a folder, used as it was published."""

    name: str

    @classmethod
    def find(cls, location: str) -> Self | None:
        # The hub needs its prefix. Otherwise a mistyped `runs/faq` could load a stranger's model.
        is_folder = (Path(location).expanduser() / "config.json").is_file()
        return cls(location) if location.startswith("hf://") or is_folder else None

    @property
    def path(self) -> Path:
        return Path(hub.hub_name(self.name))

    @property
    def is_trained(self) -> bool:
        return bool(self._notes())

    def training_columns(self) -> dict[str, str]:
        return self._notes().get("columns") or super().training_columns()

    def _notes(self) -> Json:
        folder = hub.local_folder(self.name)
        return exports.read_huggingface_notes(folder) if folder else {}

    def identity(self) -> str:
        return hub.model_identity(self.name)

    def build(self, precision: str) -> "tuple[Checkpoint, Tokenizer]":
        from kmatch.inference.pretrained import open_pretrained

        return open_pretrained(self.name, precision)
