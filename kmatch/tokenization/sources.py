"""This module identifies the source of a run's tokens, and describes them, with no TensorFlow."""

from pathlib import Path
from typing import Any

from kmatch.backbones import hub
from kmatch.data.tokens import RANDOM
from kmatch.storage import artifacts, cache
from kmatch.storage.run import Run


def tokens_fingerprint(
    run: Run, *, embeddings: str | None, backbone: str | None, max_length: int, prompts: str = ""
) -> str:
    """Returns a digest that changes whenever `write_tokens` would write other tokens for `run`."""
    return artifacts.fingerprint(
        run.data_manifest["fingerprint"],
        embeddings and embeddings_identity(embeddings),
        backbone and hub.model_identity(backbone),
        max_length,
        *([prompts] if prompts else []),  # With none, a stored run's fingerprint still holds.
    )


def require_findable(embeddings: str) -> None:
    """Refuses `embeddings` if it is neither a path that exists nor a possible hub name."""
    if not (vector_file(embeddings) or hub.local_folder(embeddings)):
        hub.require_hub_name(embeddings, "embeddings")


def embeddings_identity(embeddings: str) -> str:
    """Returns a digest of a local file or folder, so that it can be moved, or else the name."""
    if embeddings == RANDOM:
        return RANDOM
    path = vector_file(embeddings)
    return cache.content_digest(path) if path else hub.model_identity(embeddings)


def vector_file(embeddings: str) -> Path | None:
    """Returns the word-vector file that `embeddings` names, or None if it names no file."""
    path = Path(embeddings).expanduser()
    return path if path.is_file() else None


def describe(summary: dict[str, Any]) -> str:
    """Returns two lines for the log, about a run's `tokens_summary`."""
    splits = summary["splits"]
    length_a, length_b = (splits["train"][side]["mean"] for side in ("lengths_a", "lengths_b"))

    def shares(key: str) -> str:
        return ", ".join(f"{split[key]:.1%} of {name}" for name, split in splits.items())

    return (
        f"Tokens: {summary['vocabulary_size']:,} from {summary['source']}; on average "
        f"{length_a:.0f} in text_a and {length_b:.0f} in text_b.\n"
        f"Unknown tokens: {shares('unknown_share')}. "
        f"Texts cut at {summary['max_length']} tokens: {shares('truncated_share')}."
    )
