"""Loading the model that a command names. TensorFlow is imported only then."""

from pathlib import Path
from typing import TYPE_CHECKING

from kmatch.errors import UserError
from kmatch.inference import sources
from kmatch.settings.search import BM25, ShortlistSettings
from kmatch.settings.stages import (
    LoadSettings,
    PredictSettings,
)
from kmatch.storage import exports

if TYPE_CHECKING:
    from kmatch.inference.model import Model


def find_model_for(settings: PredictSettings) -> sources.ModelSource:
    found = sources.find_model(settings.model)
    for flag in ("output_file", "pairs_file"):
        sources.require_not_labelled_file(found, getattr(settings, flag, None), flag)
    return found


def load_encoder(settings: ShortlistSettings, precision: str | None) -> "Model | None":
    """The model that `shortlist` names, if any. An export keeps its own precision."""
    if settings.shortlist is None or settings.shortlist == BM25:
        return None
    try:
        found = sources.find_model(settings.shortlist)
    except UserError as error:
        raise UserError(f"`shortlist` must be {BM25} or a model. {error.message}") from None
    return load(found, LoadSettings(precision=None if isinstance(found, Path) else precision))


def load(found: sources.ModelSource, settings: LoadSettings) -> "Model":
    if isinstance(found, Path):
        exported = exports.read_metadata(found)["precision"]
        if settings.precision not in (None, "auto", exported):
            raise UserError(
                f"{found} was exported in {exported}. For `precision={settings.precision}`, "
                "use its run, or export that again."
            )

    from kmatch.inference.model import load_graph, load_version

    if isinstance(found, Path):
        return load_version(found)
    return load_graph(found, settings.precision or "float32")
