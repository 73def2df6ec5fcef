"""Writes a checkpoint and its tokenizer as a portable model."""

import csv
import dataclasses
import logging
from pathlib import Path

import numpy as np
import onnx

from kmatch.data.packing import Batch
from kmatch.errors import UserError
from kmatch.evaluation.checkpoint import Checkpoint
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.inference.portable import tracing
from kmatch.inference.portable.fusing import fuse
from kmatch.inference.portable.network import STATES
from kmatch.inference.portable.quantizing import quantize
from kmatch.inference.portable.reader import Reader
from kmatch.ingestion.sources import SAMPLE
from kmatch.settings.matchers import MATCHERS, RIMatchSettings
from kmatch.settings.training import INT8
from kmatch.storage.portable import PortableFolder
from kmatch.tokenization.portable import PortableTokenizer
from kmatch.tokenization.tokenizers import Tokenizer

_SAMPLE_STRIDE = 23  # This picks about 50 of the bundled pairs.

log = logging.getLogger(__name__)


def convert(
    checkpoint: Checkpoint,
    tokenizer: Tokenizer,
    version: Path,
    precision: str,
    identity: str,
    by_block: bool = False,
) -> None:
    """Writes all that `PortableRuntime` reads in the folder `version`, except the metadata.

    Args:
        checkpoint: The model, in float32.
        tokenizer: Its tokenizer.
        version: The folder to write into.
        precision: `"int8"` or `"float32"`.
        identity: That of the source of the checkpoint, which the portable model shares.
        by_block: Whether to also write each block by itself, as early exit needs.
    """
    if (name := checkpoint.notes["matcher"]) == RIMatchSettings.name:
        raise UserError(
            "ri_match has no portable or int8 form, since its recurrence would score five times "
            "as slowly. Use it in float32, as a run or a SavedModel."
        )
    log.info(f"Converting the model for ONNX Runtime, in {precision}.")
    folder, matcher = PortableFolder.of(version), checkpoint.matcher
    portable = PortableTokenizer.of(tokenizer.vocabulary, tokenizer.max_length)
    folder.tokenizer.mkdir(parents=True, exist_ok=True)
    portable.save(folder.tokenizer)
    vectors, encoder, blocks = matcher.token_table(), matcher.as_bi_encoder(), range(0)
    if MATCHERS[name].has_network:
        samples = []
        if precision == INT8:
            rule = UnreadableRule.of(tokenizer.vocabulary, checkpoint.task)
            samples = _samples(Reader(portable, matcher.framing, rule), vectors, bool(encoder))
            vectors = vectors.astype(np.float16)
        _write(tracing.trace_network(matcher), folder.network, samples)
        if by_block and (transformer := matcher.as_transformer()):
            for number in (blocks := range(len(transformer.encoder.blocks))):
                graph = tracing.trace_blocks(transformer, blocks[number : number + 1])
                samples = _write(graph, folder.block(number), samples)
    np.save(folder.vectors, vectors)
    if encoder:
        _write(tracing.trace_head(encoder), folder.head, [])
    if checkpoint.blend:
        np.savez(folder.blend, **checkpoint.blend._asdict())
    folder.write_notes(
        identity=identity,
        framing=dataclasses.asdict(matcher.framing),
        blocks=len(blocks),
        width=encoder.feature_dim if encoder else matcher.num_outputs,
    )


def _write(graph: onnx.ModelProto, path: Path, samples: list[Batch]) -> list[Batch]:
    """Writes a graph, in int8 if there are `samples`, and returns those as they leave it."""
    graph = fuse(graph)
    if samples:
        graph, samples = quantize(graph, samples)
    path.write_bytes(graph.SerializeToString())
    return samples


def _samples(reader: Reader, vectors: np.ndarray, are_alone: bool) -> list[Batch]:
    """Returns inputs from the bundled pairs. A network's outliers hardly depend on the texts."""
    _, *rows = csv.reader(SAMPLE.read_text("utf-8").splitlines())
    text_a, text_b, *_ = map(list, zip(*rows[::_SAMPLE_STRIDE], strict=True))
    read = reader.texts(text_a + text_b, "a") if are_alone else reader.pairs(text_a, text_b)
    return [each | {STATES: vectors[each["token_ids"]]} for each in read.sequences]
