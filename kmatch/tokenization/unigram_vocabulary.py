"""This module reads a SentencePiece unigram tokenizer, such as XLM-R's or DeBERTa-v3's."""

import base64
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from kmatch.backbones.family import Json, Unsupported
from kmatch.tokenization.tokenizer_json import framing_of, steps_of
from kmatch.tokenization.vocabulary import Vocabulary

_XLMR_OPENING = ["<s>", "<pad>", "</s>", "<unk>"]
# SentencePiece adds scores in float32, and its rounding would break ties ("AA A" or "A AA") at
# random. Multiples of this step add exactly, so that ties fall as in Hugging Face's float64.
_SCORE_STEP = 2.0**-15


def from_description(description: Json, config: Json) -> Vocabulary | None:
    """Reads a `tokenizer.json`, or returns None if it describes a tokenizer of another kind."""
    model = description["model"]
    normalizers = steps_of(description["normalizer"], "normalizers")
    splitters = steps_of(description["pre_tokenizer"], "pretokenizers")
    if (
        normalizers.keys() - {"Replace", "Strip"} != {"Precompiled"}
        or splitters.keys() - {"WhitespaceSplit"} != {"Metaspace"}
        or model.get("byte_fallback")
        or config.get("split_by_punct")
    ):
        return None
    special = {token["content"] for token in description["added_tokens"]}
    later = sorted(special - {piece for piece, _ in model["vocab"]})
    pieces = model["vocab"] + [(token, 0.0) for token in later]
    character_map = base64.b64decode(normalizers["Precompiled"]["precompiled_charsmap"])
    vocabulary = _vocabulary(pieces, special, character_map, model["unk_id"], description)
    if not str(config.get("tokenizer_class")).startswith("Deberta"):
        return vocabulary
    lowercase = bool(config.get("do_lower_case"))
    return dataclasses.replace(vocabulary, lowercase=lowercase, next_line_is_space=False)


def from_xlmr_file(path: Path) -> Vocabulary:
    """Reads XLM-R's SentencePiece file, and renumbers its pieces as XLM-R does.

    Four special tokens replace the file's first three, and the mask token is added at the end.
    """
    model = ModelProto.FromString(path.read_bytes())
    if model.trainer_spec.model_type != model.trainer_spec.UNIGRAM:
        raise Unsupported("a SentencePiece tokenizer that is not a unigram model")
    pieces = [
        *((token, 0.0) for token in _XLMR_OPENING),
        *((piece.piece, piece.score) for piece in model.pieces[3:]),
        ("<mask>", 0.0),
    ]
    special, unknown_id = {*_XLMR_OPENING, "<mask>"}, _XLMR_OPENING.index("<unk>")
    return _vocabulary(pieces, special, model.normalizer_spec.precompiled_charsmap, unknown_id, {})


def _vocabulary(
    pieces: Sequence[tuple[str, float]],
    special: set[str],
    character_map: bytes,
    unknown_id: int,
    description: Json,
) -> Vocabulary:
    """Returns a vocabulary with a new SentencePiece model, whose ids are the checkpoint's."""
    model, special_ids = ModelProto(), {}
    model.normalizer_spec.precompiled_charsmap = character_map
    for index, (text, score) in enumerate(pieces):
        piece = model.pieces.add(piece=text, score=round(score / _SCORE_STEP) * _SCORE_STEP)
        if text in special:  # No text can produce a control piece.
            piece.type, special_ids[text] = piece.CONTROL, index
    model.pieces[unknown_id].type = ModelProto.SentencePiece.UNKNOWN
    return Vocabulary(
        kind="sentencepiece",
        size=len(model.pieces),
        sentencepiece_model=model.SerializeToString(),
        unknown_id=unknown_id,
        **framing_of(description, special_ids),
    )
