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
    vectors = matcher.token_table()
    encoder, has_network = matcher.as_bi_encoder(), MATCHERS[name].has_network
    is_rounded = precision == INT8 and has_network
    np.save(folder.vectors, vectors.astype(np.float16) if is_rounded else vectors)

    rule = UnreadableRule.of(tokenizer.vocabulary, checkpoint.task)
    reader = Reader(portable, matcher.framing, rule)
    samples = _samples(reader, vectors, encoder is not None) if is_rounded else []

    def write(graph: onnx.ModelProto, path: Path, inputs: list[Batch]) -> list[Batch]:
        """Returns the samples as they leave the graph."""
        graph, outputs = quantize(fuse(graph), inputs) if is_rounded else (fuse(graph), inputs)
        path.write_bytes(graph.SerializeToString())
        return outputs

    if has_network:
        write(tracing.trace_network(matcher), folder.network, samples)
    transformer = matcher.as_transformer() if by_block else None
    blocks = range(len(transformer.encoder.blocks) if transformer else 0)
    for number in blocks:
        assert transformer
        graph = tracing.trace_blocks(transformer, blocks[number : number + 1])
        samples = write(graph, folder.block(number), samples)
    if encoder:
        folder.head.write_bytes(tracing.trace_head(encoder).SerializeToString())
    if checkpoint.blend:
        np.savez(folder.blend, **checkpoint.blend._asdict())
    folder.write_notes(
        identity=identity,
        framing=dataclasses.asdict(matcher.framing),
        blocks=len(blocks),
        width=encoder.feature_dim if encoder else matcher.num_outputs,
    )


def _samples(reader: Reader, vectors: np.ndarray, are_alone: bool) -> list[Batch]:
    """Returns inputs from the bundled pairs. A network's outliers hardly depend on the texts."""
    _, *rows = csv.reader(SAMPLE.read_text("utf-8").splitlines())
    text_a, text_b, *_ = map(list, zip(*rows[::_SAMPLE_STRIDE], strict=True))
    read = reader.texts(text_a + text_b, "a") if are_alone else reader.pairs(text_a, text_b)
    return [each | {STATES: vectors[each["token_ids"]]} for each in read.sequences]
