"""The metadata that a loaded checkpoint and every export of it have."""

from collections.abc import Mapping
from typing import cast

from kmatch.evaluation.checkpoint import Checkpoint
from kmatch.storage.artifacts import FORMAT_VERSION
from kmatch.storage.metadata import ModelMetadata
from kmatch.storage.results import fractions
from kmatch.tokenization.vocabulary import Vocabulary, sides_differ


def describe(
    checkpoint: Checkpoint, vocabulary: Vocabulary, columns: Mapping[str, str]
) -> ModelMetadata:
    """`columns` has the names that the training file gave to `text_a` and `text_b`."""
    matcher, task, notes, blend = checkpoint
    encoder = matcher.as_bi_encoder()
    head = encoder.head if encoder else None
    is_similarity = head not in (None, "concat") and not sides_differ(vocabulary.prompts)
    metadata = {
        "format_version": FORMAT_VERSION,
        **task.to_dict(),
        "matcher": notes["matcher"],
        "step": notes["step"],
        "precision": matcher.dtype_policy.name,
        "symmetric": matcher.symmetric or (is_similarity and not blend),
        "blended": blend is not None,
        "head": head,
        # The words tokenizer has no such id, since it tells unknown words apart.
        "unknown_id": None if vocabulary.kind == "words" else vocabulary.unknown_id,
        "columns": dict(columns),
        "dev_metrics": fractions(notes["dev"]),
    }
    if any(vocabulary.prompts):
        metadata["prompts"] = list(vocabulary.prompts)
    return cast(ModelMetadata, metadata)
