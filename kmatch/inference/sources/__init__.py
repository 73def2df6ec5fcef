"""The places that a model can be loaded from. Each kind has a file here, and is listed in `KINDS`.

A source answers questions about its model without loading it, so a stage can check its inputs
before the slow import of a framework.
"""

import os
from pathlib import Path

from kmatch.errors import UserError
from kmatch.inference.sources.encoder import EncoderSource
from kmatch.inference.sources.exported import PortableSource, SavedModelSource
from kmatch.inference.sources.run import RunSource
from kmatch.inference.sources.source import ModelSource
from kmatch.storage.run import Run

KINDS: tuple[type[ModelSource], ...] = (RunSource, EncoderSource, PortableSource, SavedModelSource)

__all__ = [
    "EncoderSource",
    "ModelSource",
    "PortableSource",
    "RunSource",
    "SavedModelSource",
    "find_model",
]


def find_model(location: str | os.PathLike[str], setting: str = "model") -> ModelSource:
    """Returns the model at `location`, as the first of `KINDS` that recognises it.

    `setting` is the flag or argument that gave the location, for an error to name.
    """
    for kind in KINDS:
        if source := kind.find(str(location)):
            return source
    path = Path(location).expanduser()
    problem = "is neither a run nor an export" if path.exists() else "does not exist"
    if Run(path).has_data:
        problem = "holds no trained model"
    raise UserError(
        f"{path} {problem}. As `{setting}`, pass the folder that train or export printed, or an "
        "encoder or a cross-encoder on the hub as hf://owner/name."
    )
