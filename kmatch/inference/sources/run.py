"""A training run as the source of a model."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Self

from kmatch.data.pairs import Pairs
from kmatch.inference.checksums import side_checksums
from kmatch.inference.sources.checkpoint import CheckpointSource
from kmatch.storage import cache
from kmatch.storage.metadata import SideChecksums
from kmatch.storage.run import Run

if TYPE_CHECKING:
    from kmatch.evaluation.checkpoint import Checkpoint
    from kmatch.tokenization.tokenizers import Tokenizer


@dataclasses.dataclass(frozen=True)
class RunSource(CheckpointSource):
    """The best checkpoint of the run in the folder `root`."""

    root: Path

    @classmethod
    def find(cls, location: str) -> Self | None:
        run = Run.at(location)
        if not (run.has_data and run.best_checkpoint.is_file()):
            return None
        run.require_model()
        return cls(run.root)

    @property
    def path(self) -> Path:
        return self.root

    @property
    def run(self) -> Run:
        return Run(self.root)

    def identity(self) -> str:
        return cache.content_digest(self.run.best_checkpoint)

    def build(self, precision: str) -> "tuple[Checkpoint, Tokenizer]":
        from kmatch.evaluation.checkpoint import open_best
        from kmatch.tokenization.token_files import load_tokenizer

        return open_best(self.run, precision), load_tokenizer(self.run.tokens)

    def training_columns(self) -> dict[str, str]:
        columns = self.run.data_summary["columns"]
        return {side: columns[side] for side in ("text_a", "text_b")}

    def input_digests(self) -> list[str]:
        return self.run.data_manifest.get("input_digests", [])

    def side_checksums(self) -> SideChecksums:
        return side_checksums(Pairs.open(self.run.pairs_of("train")))

    def is_labelled_file(self, path: Path) -> bool:
        """Also goes by the files' paths, since a file may have been edited after training."""
        splits = self.run.data_summary["splits"].values()
        files = [Path(file).resolve() for split in splits for file in split["files"]]
        return path.resolve() in files or super().is_labelled_file(path)
