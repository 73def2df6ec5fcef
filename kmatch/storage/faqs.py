"""The layout of the FAQ that a run or an export keeps, so that it answers with no other file."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from kmatch.storage import artifacts
from kmatch.storage.run import Run

ENTRIES = "entries"  # The other tables are a run's labelled queries, named after their splits.
_IN_EXPORT = "assets.extra/faq"


class KeptFAQ(NamedTuple):
    """A folder of tables in JSON Lines, and a manifest with the `settings` to open them with."""

    folder: Path

    @classmethod
    def of_run(cls, run: Run) -> Self:
        return cls(run.faq)

    @classmethod
    def of_export(cls, version: Path) -> Self:
        return cls(version / _IN_EXPORT)

    @property
    def exists(self) -> bool:
        return artifacts.is_artifact(self.folder)

    @property
    def manifest(self) -> dict[str, Any]:
        return artifacts.read_manifest(self.folder)

    def table(self, name: str) -> Path:
        return self.folder / f"{name}.jsonl"

    def write(self, tables: Mapping[str, Iterable[dict[str, Any]]], **manifest: Any) -> None:
        with artifacts.new_artifact(self.folder, **manifest) as draft:
            for name, rows in tables.items():
                lines = (json.dumps(row, default=str) + "\n" for row in rows)
                (draft / self.table(name).name).write_text("".join(lines), "utf-8")
