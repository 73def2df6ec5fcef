"""What the export stage needs of a format that is served."""

import abc
import dataclasses
from pathlib import Path

from kmatch.evaluation.checkpoint import Checkpoint
from kmatch.inference.model import Model
from kmatch.inference.runtime import Runtime
from kmatch.inference.sources import RunSource
from kmatch.search.candidates import CandidatesFile
from kmatch.search.faq import FAQ
from kmatch.search.opening import served_answers, with_cutoff
from kmatch.settings.stages import ExportSettings
from kmatch.storage.metadata import ModelMetadata
from kmatch.tokenization.tokenizers import Tokenizer


@dataclasses.dataclass
class Writer(abc.ABC):
    """Writes one version's model, and adds what it learns to `metadata`."""

    source: RunSource
    checkpoint: Checkpoint
    tokenizer: Tokenizer
    metadata: ModelMetadata
    settings: ExportSettings
    candidates: CandidatesFile | None
    faq: FAQ | None = None

    @abc.abstractmethod
    def write(self, draft: Path, name: str) -> None:
        """Writes the model, which is to be served as `name`, into the folder `draft`."""

    @abc.abstractmethod
    def finish(self, draft: Path, folder: Path) -> None:
        """Does what is worth doing only once the checks have passed. `folder` has the versions."""

    def open_faq(self, runtime: Runtime) -> None:
        """Sets `faq` to the candidates as `runtime` answers from them, if there are any."""
        if not self.candidates:
            return
        model = Model(self.source, self.metadata, runtime)
        self.faq = faq = with_cutoff(model, self.candidates, self.settings)
        pooled = "each answer from all its questions"
        self.metadata["match"] = {
            "fingerprint": faq.fingerprint,
            "candidates": len(faq.candidates),
            "top_k": faq.top_k,
            "shortlist": pooled if faq.is_pooled else str(faq.shortlist),
            "cutoff": faq.cutoff,
            "shared_answers": faq.shared_answers,
            "has_answers": served_answers(faq, self.settings) is not None,
        }
