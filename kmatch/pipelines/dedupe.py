"""The dedupe stage, which writes the cluster of each row of a file, and the duplicate pairs."""

from kmatch.inference.loading import find_model_for, load_encoder
from kmatch.inference.model import Model
from kmatch.linkage.duplicates import find_duplicates
from kmatch.linkage.file_deduper import FileDeduper
from kmatch.settings.stages import DedupeSettings


def dedupe(settings: DedupeSettings) -> str:
    """Checks the files, loads the models and finds the duplicates. Returns a summary to print."""
    source = find_model_for(settings)
    deduper = FileDeduper(settings)
    encoder = load_encoder(settings, settings.precision)
    model = Model.load(source, settings.precision)
    return deduper.write(find_duplicates(model, encoder, deduper.texts, settings))
