"""The portable format, which runs on ONNX Runtime with no TensorFlow."""

import logging
import shutil
from pathlib import Path

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.inference.sources import ModelSource, PortableSource
from kmatch.inference.sources.checkpoint import CheckpointSource
from kmatch.serving import early_exit
from kmatch.serving.writer import Writer
from kmatch.storage import exports
from kmatch.storage.portable import PortableFolder

log = logging.getLogger(__name__)


class PortableWriter(Writer):
    """Its late imports spare the other formats the time that ONNX's packages take to load."""

    def write(self, draft: Path, name: str) -> None:
        from kmatch.inference.portable.runtime import PortableRuntime

        self._lists = self._lists_for_exits()
        self._convert(draft, by_block=bool(self._lists))
        exports.write_metadata(draft, self.metadata, {})
        self._runtime = PortableRuntime(draft)
        self.open_faq(self._runtime)
        if self.faq and (encoder := self.faq.shortlist.encoder) and encoder is not self.faq.model:
            shutil.copytree(_as_portable(encoder.source), exports.shortlist_model(draft))

    def finish(self, draft: Path, folder: Path) -> None:
        if not self._lists:
            return
        exits, report = early_exit.fit(self._runtime, self._lists)
        log.info(report + " To turn it off, pass `early_exit=False`." * bool(exits))
        files = PortableFolder.of(draft)
        notes = files.notes
        if exits:
            np.savez(files.exits, **exits._asdict())
            self.metadata["early_exit"] = report
        else:
            for number in range(notes["blocks"]):
                files.block(number).unlink()
            notes["blocks"] = 0
        files.write_notes(**notes)

    def _lists_for_exits(self) -> early_exit.Lists:
        """Returns the lists to fit early exit on, or none if the model is to have none."""
        matcher = self.checkpoint.matcher
        can_exit = matcher.framing.joined and len(matcher.encoder.blocks) > 1
        if not (self.settings.early_exit and can_exit and self.checkpoint.task.scores_a_match):
            return {}
        return early_exit.lists_from(Pairs.open(self.source.run.pairs_of("dev")))

    def _convert(self, draft: Path, by_block: bool) -> None:
        from kmatch.inference.portable.conversion import convert

        precision, identity = self.metadata["precision"], self.source.identity()
        convert(self.checkpoint, self.tokenizer, draft, precision, identity, by_block)


def _as_portable(source: ModelSource) -> Path:
    """Returns a folder that holds the FAQ's `shortlist` model in the portable format."""
    if isinstance(source, CheckpointSource):
        return source.in_int8()
    if not isinstance(source, PortableSource):
        raise UserError(
            f"A portable export cannot hold {source.path}. Pass its run as `shortlist`."
        )
    return source.version
