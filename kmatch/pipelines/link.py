"""The link stage, which writes each row of a table with its match in another."""

from kmatch.inference.loading import find_model_for, likely_columns, load_encoder
from kmatch.inference.model import Model
from kmatch.linkage.file_linker import FileLinker
from kmatch.linkage.links import find_links
from kmatch.settings.stages import LinkSettings


def link(settings: LinkSettings) -> str:
    """Checks the files, loads the models and links the rows. Returns a summary to print."""
    source = find_model_for(settings) if settings.model else None
    files = FileLinker(settings, [likely_columns(source, side) for side in ("text_a", "text_b")])
    encoder = load_encoder(settings, settings.precision)
    model = Model.load(source, settings.precision) if source else None
    return files.write(find_links(model, encoder, files.a, files.b, settings, settings.precision))
