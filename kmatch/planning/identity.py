"""This module decides whether a command asks for the model that a run already holds.

A model's identity is a dict of the settings that shape it. A stored identity stays valid when a
later release adds settings or changes defaults.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from kmatch.formats.paths import find_files
from kmatch.settings.run import LOCATIONS, Settings, names, values_before
from kmatch.settings.training import DeviceSettings
from kmatch.storage import cache
from kmatch.storage.run import Run
from kmatch.tokenization import sources

Identity = dict[str, Any]


def unlabelled_files(settings: Settings) -> list[Path]:
    """Returns the files of pairs that `unlabelled_file` names."""
    pattern = settings.training.unlabelled_file
    return find_files(pattern, "unlabelled_file") if pattern else []


def model_identity(settings: Settings, stored: Identity | None = None) -> Identity:
    """Returns the settings that shape the model, with a digest in place of each local path.

    A path that the command did not give keeps its digest from the `stored` identity, so that a run
    resumes even if that file has gone.
    """
    identity = {name: v for name, v in settings.flat().items() if name not in names(DeviceSettings)}
    for name in [name for name in LOCATIONS if identity.get(name)]:
        if stored and name in stored and name not in settings.given:
            identity[name] = stored[name]
        elif name == "unlabelled_file":
            identity[name] = " ".join(map(cache.content_digest, unlabelled_files(settings)))
        else:
            identity[name] = sources.embeddings_identity(identity[name])
    return identity


def stored_identity(run: Run) -> Identity:
    """Returns the identity that a run stored when its training began.

    A setting that is newer than the run gets the value that stands for the old behaviour.
    """
    return values_before() | run.training_manifest["identity"]


def changed_settings(run: Run, wanted: Identity, among: Collection[str] | None = None) -> list[str]:
    """Returns the names of the settings in which `wanted` differs from the run's training."""
    stored = stored_identity(run)
    return [name for name in among or wanted if wanted.get(name) != stored.get(name)]
