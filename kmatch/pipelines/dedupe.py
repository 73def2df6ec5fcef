"""The dedupe stage, which writes the cluster of each row of a file, and the duplicate pairs."""

from kmatch.inference.loading import find_model_for, likely_columns, load_encoder
from kmatch.inference.model import Model
from kmatch.linkage.duplicates import find_duplicates
from kmatch.linkage.file_deduper import FileDeduper
from kmatch.linkage.unlabelled.meanings import Meanings
from kmatch.linkage.unlabelled.sameness import encoder_if_useful
from kmatch.settings.stages import DedupeSettings


def dedupe(settings: DedupeSettings) -> str:
    """Checks the files, loads the models and finds the duplicates. Returns a summary to print."""
    source = find_model_for(settings) if settings.model else None
    files = FileDeduper(settings, likely_columns(source, "text_a"))
    encoder = load_encoder(settings, settings.precision)
    model: Model | Meanings
    if source:
        model = Model.load(source, settings.precision)
    else:
        default = encoder_if_useful(files.records, settings.precision)
        model = Meanings(default, files.earlier_file, files.output)
    return files.write(find_duplicates(model, encoder, files.records, settings, files.earlier))
