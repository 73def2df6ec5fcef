"""What a model can be loaded from: a run, an exported version or a published encoder."""

import dataclasses
import os
from pathlib import Path

from kmatch.backbones import hub
from kmatch.errors import UserError
from kmatch.storage import artifacts, cache
from kmatch.storage.exports import GRAPH, WEIGHTS_INDEX, _require_no_wildcard, newest, read_metadata
from kmatch.storage.run import Run


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A sentence encoder on the hub or in a folder, which kmatch has not trained."""

    name: str


ModelSource = Run | Path | Pretrained  # A path is an exported version.


def find_model(location: str | os.PathLike[str]) -> ModelSource:
    """An export folder stands for its newest version."""
    path = Path(location).expanduser()
    if (run := Run(path)).has_data:
        run.require_model()
        return run
    # Only the prefix means the hub, where a mistyped `runs/faq` could be a stranger's model.
    if str(location).startswith("hf://") or (path / "config.json").is_file():
        return Pretrained(str(location))
    version = path if (path / GRAPH).is_file() else newest(path)
    if version is None:
        found = "is neither a run nor an export" if path.exists() else "does not exist"
        raise UserError(
            f"{path} {found}. Pass the folder that train or export printed, or a sentence encoder "
            "on the hub as hf://owner/name."
        )
    read_metadata(version)
    _require_no_wildcard(version)
    return version


def identity(model: ModelSource) -> str:
    """Stays the same when the model is moved."""
    if isinstance(model, Pretrained):
        return hub.model_identity(model.name)
    return cache.content_digest(
        model.best_checkpoint if isinstance(model, Run) else model / WEIGHTS_INDEX
    )


def training_columns(model: ModelSource) -> dict[str, str]:
    """What the training file called `text_a` and `text_b`."""
    if isinstance(model, Pretrained):
        return {"text_a": "text_a", "text_b": "text_b"}
    if isinstance(model, Run):
        columns = model.data_summary["columns"]
        return {role: columns[role] for role in ("text_a", "text_b")}
    return read_metadata(model)["columns"]


def input_digests(model: ModelSource) -> list[str]:
    """Digests of the labelled files that the model was made from. Format 1 recorded none."""
    if isinstance(model, Pretrained):
        return []
    stored = model.data_manifest if isinstance(model, Run) else read_metadata(model)
    return stored.get("input_digests", [])


def require_not_labelled_file(model: ModelSource, name: str | None, flag: str) -> None:
    """Refuses an output that would replace a file that the model was trained or tested on."""
    if not name or not (output := Path(name).expanduser()).is_file():
        return
    paths = []
    if isinstance(model, Run):
        splits = model.data_summary["splits"].values()
        paths = [Path(file).resolve() for split in splits for file in split["files"]]
    if output.resolve() in paths or artifacts.fingerprint(output) in input_digests(model):
        raise UserError(f"`{flag}={output}` holds the model's labelled pairs. Pass another name.")
