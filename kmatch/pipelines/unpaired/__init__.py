"""The train stage for data that is not a table of pairs: an FAQ, or a corpus with qrels."""

from pathlib import Path

from kmatch.pipelines.choose import Request
from kmatch.pipelines.unpaired.faq import train_from_faq
from kmatch.pipelines.unpaired.pair_run import PairRun
from kmatch.pipelines.unpaired.qrels import train_from_qrels
from kmatch.settings.search import UnpairedSettings
from kmatch.storage.run import Run


def train_unpaired(request: Request, settings: UnpairedSettings) -> tuple[Run, list[Path]]:
    """Trains a run from an FAQ or from qrels. Returns it, with the folders of its evaluations."""
    train = train_from_faq if settings.faq_file is not None else train_from_qrels
    return train(PairRun(request), settings)
