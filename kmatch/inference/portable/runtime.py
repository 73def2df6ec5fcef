"""The runtime of a portable model, which computes with ONNX Runtime and NumPy."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from kmatch.data.packing import Framing
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.inference.embedded_summaries import summaries_in, with_summaries
from kmatch.inference.portable.exits import LIST_SIZE, Exits, Ranking
from kmatch.inference.portable.network import Graph, Network
from kmatch.inference.portable.reader import Read, Reader
from kmatch.inference.runtime import Outputs, Runtime
from kmatch.signals.blend import Blend, signals_of_texts
from kmatch.storage import exports
from kmatch.storage.portable import PortableFolder
from kmatch.tasks import Classification, task_from_dict
from kmatch.tokenization.portable import PortableTokenizer
from kmatch.tokenization.vocabulary import SIDES, TokenBatch

# Early exit holds a list's states in memory, so a longer list is ranked in parts.
_LONGEST_LIST = 2 * LIST_SIZE

# Applies any blend and the unreadable rule to the logits of some rows of a list of pairs.
Finish = Callable[[np.ndarray, np.ndarray | slice], np.ndarray]


class PortableRuntime(Runtime):
    """Runs the model that `conversion` wrote into a version's folder.

    Args:
        version: That folder.
        lowers_unreadable: Whether the rule for unreadable texts applies, as it does in serving.

    Attributes:
        reader: Turns texts into the network's inputs.
        network: Gives a pair's logits, or a bi-encoder's embedding of a text.
        exits: The heads for early exit, if the model has them.
    """

    def __init__(self, version: Path, lowers_unreadable: bool = True) -> None:
        folder = PortableFolder.of(version)
        notes, self._task = folder.checked_notes(), task_from_dict(exports.read_metadata(version))
        tokenizer = PortableTokenizer.load(folder.tokenizer)
        self._rule = UnreadableRule.of(tokenizer.vocabulary, self._task)
        if not lowers_unreadable:
            self._rule = dataclasses.replace(self._rule, unknown_id=-1)
        self.reader = Reader(tokenizer, Framing(**notes["framing"]), self._rule)
        blocks = [folder.block(number).read_bytes() for number in range(notes["blocks"])]
        whole = folder.network.read_bytes() if folder.network.exists() else b""
        self.network, self._width = Network(whole, np.load(folder.vectors), blocks), notes["width"]
        self._head = Graph(folder.head.read_bytes()) if folder.head.exists() else None
        self._blend = Blend(**np.load(folder.blend)) if folder.blend.exists() else None
        self.exits = Exits(**np.load(folder.exits)) if folder.exits.exists() else None

    @property
    def embeds(self) -> bool:
        return self._head is not None

    @property
    def has_exits(self) -> bool:
        return self.exits is not None

    def expect_few_calls(self) -> None:
        """Nothing is compiled, so there is nothing to skip."""

    def score(self, text_a: list[str], text_b: list[str]) -> Outputs:
        return self._outputs(self.logits(text_a, text_b))

    def logits(self, text_a: list[str], text_b: list[str]) -> np.ndarray:
        """Returns the `[pairs, num_outputs]` logits, after any blend and the unreadable rule."""
        if self.embeds:
            a, b = map(self.embed, (text_a, text_b), SIDES)
            return self._compared(a, b, text_a, text_b)
        has_network = bool(self.network.whole)
        read = self.reader.pairs(text_a, text_b, has_network)
        logits = self._run(read) if has_network else self.network.vectors.repeat(len(text_a), 0)
        return self._finisher(read.summaries, text_a, text_b)(logits, slice(None))

    def embed(self, texts: list[str], side: str = "a") -> np.ndarray:
        read = self.reader.texts(texts, side)
        return with_summaries(np, self._run(read), *read.summaries)

    def compare(self, embeddings_a: np.ndarray, embeddings_b: np.ndarray) -> Outputs:
        return self.rescore(embeddings_a, embeddings_b, [], [])

    def rescore(
        self, embeddings_a: np.ndarray, embeddings_b: np.ndarray, a: list[str], b: list[str]
    ) -> Outputs:
        return self._outputs(self._compared(embeddings_a, embeddings_b, a, b))

    def score_best(self, query: str, texts: list[str], top_k: int, bonus: np.ndarray) -> np.ndarray:
        assert self.exits
        scores, parts = np.full(len(texts), -np.inf, np.float32), -(-len(texts) // _LONGEST_LIST)
        for part in (np.arange(start, len(texts), parts) for start in range(parts)):
            ranking = self.ranking(query, [texts[at] for at in part])
            rows = ranking.survivors(self.exits, top_k, bonus[part])
            scores[part[rows]] = ranking.scores(rows)
        return scores

    def tokenize(self, texts: list[str]) -> TokenBatch:
        return self.reader.tokenizer.tokenize(texts)

    def ranking(self, query: str, texts: list[str]) -> Ranking:
        queries = [query] * len(texts)
        read = self.reader.pairs(queries, texts)
        finish = self._finisher(read.summaries, queries, texts)
        return Ranking(
            self.network, read, lambda *some: self._outputs(finish(*some))["score"], self._width
        )

    def _finisher(self, summaries: list[np.ndarray], a: list[str], b: list[str]) -> Finish:
        blend = self._blend
        signals = signals_of_texts(a, b, blend.rarities, blend.columns) if blend else None

        def finish(logits: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
            if blend and signals is not None:
                logits = blend.mix(np, logits, signals[rows])
            a, b = (each[rows] for each in summaries)
            return self._rule.apply(np, logits, a, b) if a.any() or b.any() else logits

        return finish

    def _run(self, read: Read) -> np.ndarray:
        outputs = np.array(self.network.run(read.sequences), np.float32)
        return outputs.reshape(len(outputs), self._width)[read.rows].mean(axis=0)

    def _compared(self, u: np.ndarray, v: np.ndarray, a: list[str], b: list[str]) -> np.ndarray:
        assert self._head
        [logits] = self._head.run({"a": u, "b": v})
        return self._finisher([summaries_in(np, u), summaries_in(np, v)], a, b)(logits, slice(None))

    def _outputs(self, logits: np.ndarray) -> Outputs:
        outputs = self._task.outputs(logits.astype(np.float32))
        if isinstance(self._task, Classification):
            outputs["label"] = np.array(self._task.classes, object)[outputs.pop("class_index")]
        return outputs
