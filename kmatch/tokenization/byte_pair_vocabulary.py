"""This module reads a byte-level BPE tokenizer, such as RoBERTa's or ModernBERT's."""

import dataclasses
from typing import Any

from kmatch.backbones.family import Json, Unsupported
from kmatch.tokenization import byte_pairs, patterns
from kmatch.tokenization.tokenizer_json import framing_of, in_order, steps_of
from kmatch.tokenization.vocabulary import Vocabulary

_OTHER_OPTIONS = ("continuing_subword_prefix", "end_of_word_suffix", "dropout", "byte_fallback")
_O200K_STEP = {
    "type": "Split",
    "pattern": {"Regex": patterns.O200K},
    "behavior": "Isolated",
    "invert": False,
}


def from_description(description: Json, config: Json) -> Vocabulary | None:
    """Reads a `tokenizer.json`, or returns None if it describes a tokenizer of another kind."""
    model = description["model"]
    normalizers = steps_of(description["normalizer"], "normalizers")
    splitters = steps_of(description["pre_tokenizer"], "pretokenizers")
    pattern = _word_pattern(splitters)
    if not pattern or normalizers.keys() - {"NFC"} or any(map(model.get, _OTHER_OPTIONS)):
        return None
    config = splitters["ByteLevel"] | config
    vocabulary = from_merges(model["vocab"], model["merges"], config, description)
    if vocabulary.dropped_bytes and model.get("unk_token"):
        raise Unsupported("a byte-level BPE tokenizer to which some bytes are unknown")
    own: Json = {"compose": bool(normalizers), "ignore_merges": bool(model.get("ignore_merges"))}
    return dataclasses.replace(vocabulary, word_pattern=pattern, **own)


def _word_pattern(splitters: dict[str, Json]) -> str | None:
    """Returns the name of the pattern by which a text is split into words, if kmatch has it."""
    if splitters.get("ByteLevel", {}).get("use_regex", True):
        return "gpt2" if list(splitters) == ["ByteLevel"] else None
    is_o200k = list(splitters) == ["Split", "ByteLevel"] and splitters["Split"] == _O200K_STEP
    return "o200k" if is_o200k else None


def from_merges(
    ids: dict[str, int], merges: list[Any], config: Json, description: Json
) -> Vocabulary:
    """Returns a vocabulary. Each merge is two tokens, in a list or separated by a space.

    `description` is the `tokenizer.json`, and is empty for a model with none.
    """
    listed = description.get("added_tokens", [])
    ids = ids | {token["content"]: token["id"] for token in listed if token["special"]}
    framing = framing_of(description, ids)
    pairs = [tuple(merge.split() if isinstance(merge, str) else merge) for merge in merges]
    if not pairs or any(len(pair) != 2 or "".join(pair) not in ids for pair in pairs):
        raise Unsupported("BPE merges that are missing or do not fit its vocabulary")
    # Untrained placeholders are treated as special tokens are: no text produces them.
    added = [t for t in listed if not (t["special"] or t["content"].startswith("<|reserved_"))]
    if odd := [t for t in added if t["single_word"] or t["lstrip"] or t["rstrip"]]:
        raise Unsupported(f"an added token with rules of its own, {odd[0]['content']!r}")
    dropped = [octet for octet in byte_pairs.USED_BYTES if patterns.ALPHABET[octet] not in ids]
    # No text has this id, but SentencePiece needs one.
    unknown_id = ids.get("<unk>", ids.get("[UNK]", framing["prefix"][0]))
    named = {patterns.added_token_name(t["content"]): t["id"] for t in listed if not t["special"]}
    tokens = [token or f"[unused {i}]" for i, token in enumerate(in_order(ids | named))]
    return Vocabulary(
        kind="bpe",
        size=len(tokens),
        sentencepiece_model=byte_pairs.merging_model(tokens, pairs, unknown_id),
        unknown_id=unknown_id,
        added_tokens=tuple(token["content"] for token in added),
        dropped_bytes=tuple(dropped),
        prefix_space=bool(config.get("add_prefix_space")),
        **framing,
    )
