"""Where a vocabulary comes from, and a fingerprint of the tokens that it gives."""

from pathlib import Path
from typing import Any

from kmatch.backbones import hub
from kmatch.backbones.hub import model_identity
from kmatch.data.tokens import RANDOM
from kmatch.storage import artifacts, cache


def tokens_fingerprint(
    data: Path, *, embeddings: str | None, backbone: str | None, max_length: int
) -> str:
    """Changes whenever `write_tokens` would write something else."""
    return artifacts.fingerprint(
        artifacts.read_manifest(data)["fingerprint"],
        embeddings and embeddings_identity(embeddings),
        backbone and model_identity(backbone),
        max_length,
    )


def require_findable(embeddings: str) -> None:
    if not (vector_file(embeddings) or hub.local_folder(embeddings)):
        hub.require_hub_name(embeddings, "embeddings")


def embeddings_identity(embeddings: str) -> str:
    """What is on disk goes by its content, so that it can be moved; anything else by its name."""
    if embeddings == RANDOM:
        return RANDOM
    path = vector_file(embeddings)
    return cache.content_digest(path) if path else model_identity(embeddings)


def vector_file(embeddings: str) -> Path | None:
    path = Path(embeddings).expanduser()
    return path if path.is_file() else None


def describe(summary: dict[str, Any]) -> str:
    """The artifact's summary in two lines."""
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
