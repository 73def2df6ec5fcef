"""Finding and loading the models that a stage's settings name."""

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.inference.model import Model
from kmatch.inference.sources import ModelSource, find_model
from kmatch.settings.search import BM25, ShortlistSettings
from kmatch.settings.stages import PredictSettings

_OUTPUTS = ("output_file", "pairs_file", "review_file", "deduplicated_file", "label_file")


def find_model_for(settings: PredictSettings) -> ModelSource:
    """Returns the source of `model`, and refuses an output that would replace its training data."""
    source = find_model(settings.model)
    for setting in _OUTPUTS:
        source.require_not_labelled_file(getattr(settings, setting, None), setting)
    return source


def likely_columns(source: ModelSource | None, side: str) -> list[str]:
    """Returns the names that a trained model's `side` may have in a table of single records."""
    if not (source and source.is_trained):
        return []
    trained = source.training_columns()[side]
    return [trained] if len(records.names_of(trained)) > 1 else [trained, "text"]


def load_encoder(settings: ShortlistSettings, precision: str | None) -> Model | None:
    """Loads the model that `shortlist` names, if any. An export keeps its own precision."""
    if settings.shortlist is None or settings.shortlist == BM25:
        return None
    try:
        source = find_model(settings.shortlist, "shortlist")
    except UserError as error:
        raise UserError(f"`shortlist` must be {BM25} or a model. {error.message}") from None
    return Model.load(source, source.fixed_precision or precision)
