"""The SavedModel format, which TF Serving runs."""

import dataclasses
from pathlib import Path

import tensorflow as tf

from kmatch.inference.graph import ServingGraph
from kmatch.search.opening import served_answers
from kmatch.serving import server_files
from kmatch.serving.match import add_match
from kmatch.serving.writer import Writer
from kmatch.storage import exports


@dataclasses.dataclass
class SavedModelWriter(Writer):
    def __post_init__(self) -> None:
        self.graph = ServingGraph(self.checkpoint, self.tokenizer, self.metadata["columns"])
        self.open_faq(self.graph.runtime)
        if self.faq:
            add_match(self.graph, self.faq, served_answers(self.faq, self.settings))

    def write(self, draft: Path, name: str) -> None:
        tf.saved_model.save(self.graph.module, str(draft), self.graph.signatures)
        exports.warmup_file(draft).parent.mkdir(exist_ok=True)
        server_files.write_warmup(exports.warmup_file(draft), name, self.graph.signatures)

    def finish(self, draft: Path, folder: Path) -> None:
        exports.write_missing_configs(folder, *server_files.configs(exports.served_name(folder)))
