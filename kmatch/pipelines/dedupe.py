"""The dedupe stage: writes the cluster of each row of a file, and the duplicate pairs."""

from kmatch.inference.loading import find_model_for, load_encoder
from kmatch.inference.model import Model
from kmatch.search.duplicates import find_duplicates
from kmatch.search.file_deduper import FileDeduper
from kmatch.settings.stages import (
    DedupeSettings,
)


def dedupe(settings: DedupeSettings) -> str:
    """Returns a summary."""
    found = find_model_for(settings)
    deduper = FileDeduper(settings)
    encoder = load_encoder(settings, settings.precision)
    return deduper.write(
        find_duplicates(Model.load(found, settings.precision), encoder, deduper.texts, settings)
    )
