"""Reading a user's labelled file to evaluate a run on, pair by pair or against an FAQ."""

import logging
from pathlib import Path
from typing import Any

from kmatch.data.pairs import Pairs
from kmatch.ingestion.ingest import ingest_file
from kmatch.ingestion.sources import Source
from kmatch.ingestion.summary import describe_file
from kmatch.storage import results
from kmatch.storage.run import Run

log = logging.getLogger(__name__)


def evaluation_name(source: Source) -> str:
    """Returns the name that the results on this file are stored under."""
    return results.file_evaluation_name(source.files["input"][0], source.fingerprint)


def read_labelled_file(source: Source, run: Run, folder: Path) -> tuple[Pairs, dict[str, Any]]:
    """Ingests the file into `folder` with the run's labels. Returns its pairs and their counts."""
    summary = ingest_file(source, run, folder)
    log.info("%s", describe_file(source.description, summary))
    return Pairs.open(folder), summary
