"""The rank stage, which writes the best candidates for each query in a file."""

from kmatch.inference.loading import find_model_for, load_encoder
from kmatch.inference.model import Model
from kmatch.search.cutoff import find_cutoff
from kmatch.search.faq import FAQ
from kmatch.search.file_ranker import FileRanker
from kmatch.settings.stages import RankSettings


def rank(settings: RankSettings) -> str:
    """Checks the files, loads the models and ranks. Returns a summary to print."""
    source = find_model_for(settings)
    ranker = FileRanker(settings, source.training_columns())
    encoder = load_encoder(settings, settings.precision)
    faq = FAQ(Model.load(source, settings.precision), encoder, ranker.candidates.texts, settings)
    faq.cutoff = find_cutoff(faq, settings, ranker.candidates)
    return ranker.write(faq)
