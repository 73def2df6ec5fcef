"""This module reads the tokenizer of a Hugging Face checkpoint or a keras-hub preset."""

import base64
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from kmatch.backbones.family import Json, Unsupported
from kmatch.errors import UserError
from kmatch.storage import artifacts
from kmatch.tokenization import byte_pairs
from kmatch.tokenization.vocabulary import Vocabulary

_XLMR_OPENING = ["<s>", "<pad>", "</s>", "<unk>"]
_BERT_CLASSES = ("Bert", "DistilBert", "Electra", "MobileBert", "MPNet")
_OTHER_BPE_OPTIONS = ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
# SentencePiece adds scores in float32, and its rounding would break ties ("AA A" or "A AA") at
# random. Multiples of this step add exactly, so that ties fall as in Hugging Face's float64.
_SCORE_STEP = 2.0**-15


def read_vocabulary(folder: Path, subject: str) -> Vocabulary:
    """Returns the vocabulary of the model in `folder`, or refuses a tokenizer of another kind.

    Errors open with `subject`, which names the model: see `hub.subject_of`.
    """
    try:
        description = artifacts.read_optional_json(folder / "tokenizer.json")
        if "class_name" in description:
            vocabulary = _from_preset(folder / "assets" / "tokenizer", description)
        else:
            vocabulary = _from_checkpoint(folder, description)
    except Unsupported as problem:
        raise UserError(
            f"{subject} has {problem}. Choose a model with BERT's WordPiece, RoBERTa's BPE or "
            "XLM-R's SentencePiece tokenizer, such as sentence-transformers/all-MiniLM-L6-v2."
        ) from None
    except (KeyError, FileNotFoundError, UnicodeDecodeError, DecodeError) as error:
        raise UserError(
            f"{subject} has damaged or missing tokenizer files ({type(error).__name__}: {error}). "
            "Save or download the model again."
        ) from None
    if artifacts.read_optional_json(folder / "sentence_bert_config.json").get("do_lower_case"):
        return dataclasses.replace(vocabulary, lowercase=True)
    return vocabulary


def _from_checkpoint(folder: Path, description: Json) -> Vocabulary:
    config = artifacts.read_optional_json(folder / "special_tokens_map.json")
    config |= artifacts.read_optional_json(folder / "tokenizer_config.json")
    if description:
        return _from_description(description, config)
    added = artifacts.read_optional_json(folder / "added_tokens.json")
    _require_none_added([token for token in added if token not in config.values()])
    if (folder / "sentencepiece.bpe.model").exists():
        _require_class(config, ("XLMRoberta",))
        return _from_sentencepiece_file(folder / "sentencepiece.bpe.model")
    if (folder / "vocab.txt").exists():
        _require_class(config, _BERT_CLASSES)
        return _wordpiece(_read_lines(folder / "vocab.txt"), config)
    if (folder / "merges.txt").exists():
        _require_class(config, ("Roberta",))
        lines = _read_lines(folder / "merges.txt")
        merges = [line for line in lines if line.strip() and "#version:" not in line]
        return _byte_pairs(artifacts.read_json(folder / "vocab.json") | added, merges, config)
    raise Unsupported("no tokenizer.json, vocab.txt, merges.txt or sentencepiece.bpe.model")


def _require_class(config: Json, families: tuple[str, ...]) -> None:
    """Refuses a tokenizer class outside `families`, as the class decides how text is split."""
    name = config.get("tokenizer_class")
    if name and name.removesuffix("Fast").removesuffix("Tokenizer") not in families:
        raise Unsupported(f"a {name}")


def _require_none_added(tokens: list[str]) -> None:
    if tokens:
        raise Unsupported(f"tokens added to its tokenizer, such as {tokens[0]!r}")


def _from_description(description: Json, config: Json) -> Vocabulary:
    """Reads a `tokenizer.json` of the tokenizers library."""
    model = description["model"]
    normalizers = _steps(description["normalizer"], "normalizers")
    splitters = _steps(description["pre_tokenizer"], "pretokenizers")
    _require_none_added([t["content"] for t in description["added_tokens"] if not t["special"]])

    if model.get("continuing_subword_prefix") == "##" and (
        [*normalizers, *splitters] == ["BertNormalizer", "BertPreTokenizer"]
    ):
        normalizer = normalizers["BertNormalizer"]
        defaults = {
            "do_lower_case": normalizer["lowercase"],
            "strip_accents": normalizer["strip_accents"],
            "tokenize_chinese_chars": normalizer["handle_chinese_chars"],
        }
        return _wordpiece(_in_order(model["vocab"]), defaults | config)

    if (
        "merges" in model
        and [*normalizers, *splitters] == ["ByteLevel"]
        and splitters["ByteLevel"].get("use_regex", True)
        and not any(map(model.get, _OTHER_BPE_OPTIONS))
    ):
        added = {token["content"]: token["id"] for token in description["added_tokens"]}
        return _byte_pairs(model["vocab"] | added, model["merges"], splitters["ByteLevel"] | config)

    if (
        "unk_id" in model
        and [piece for piece, _ in model["vocab"][:4]] == _XLMR_OPENING
        and normalizers.keys() - {"Replace", "Strip"} == {"Precompiled"}
    ):
        special = {token["content"] for token in description["added_tokens"]}
        character_map = base64.b64decode(normalizers["Precompiled"]["precompiled_charsmap"])
        return _sentencepiece(model["vocab"], special, character_map)

    steps = ", ".join([*normalizers, *splitters, model.get("type", "subwords")])
    raise Unsupported(f"a tokenizer of another kind ({steps})")


def _steps(stage: Json | None, key: str) -> dict[str, Json]:
    """Returns the steps of one stage of a `tokenizer.json`, keyed by their type."""
    return {step["type"]: step for step in stage.get(key, [stage])} if stage else {}


def _in_order(ids: dict[str, int]) -> list[str]:
    """Returns the tokens in the order of their ids, with "" for an id that has none."""
    by_id = {index: token for token, index in ids.items()}
    return [by_id.get(i, "") for i in range(max(by_id) + 1)]


def _from_preset(assets: Path, description: Json) -> Vocabulary:
    match description["class_name"]:
        case "BertTokenizer" | "DistilBertTokenizer":
            # keras-hub leaves accents on, though uncased BERT was trained without them.
            lowercase = description["config"]["lowercase"]
            strip_accents = lowercase or description["config"]["strip_accents"]
            config = {"do_lower_case": lowercase, "strip_accents": strip_accents}
            return _wordpiece(_read_lines(assets / "vocabulary.txt"), config)
        case "XLMRobertaTokenizer":
            return _from_sentencepiece_file(assets / "vocabulary.spm")
        case other:
            raise Unsupported(f"a {other}")


def _wordpiece(tokens: list[str], config: Json) -> Vocabulary:
    """Returns a WordPiece vocabulary. `config` has the keys of a `tokenizer_config.json`."""
    ids = {token: index for index, token in enumerate(tokens)}

    def special_id(role: str) -> int:
        token = config.get(f"{role}_token") or f"[{role.upper()}]"
        return ids[token["content"] if isinstance(token, dict) else token]

    lowercase = config.get("do_lower_case", True)
    strip_accents = config.get("strip_accents")
    return Vocabulary(
        kind="wordpiece",
        size=len(tokens),
        # A repeated token keeps its last id. Its other ids get a name that no word can match.
        tokens=tuple(t if t and ids[t] == i else f"[unused {i}]" for i, t in enumerate(tokens)),
        unknown_id=special_id("unk"),
        prefix=(special_id("cls"),),
        suffix=(special_id("sep"),),
        lowercase=lowercase,
        strip_accents=lowercase if strip_accents is None else strip_accents,
        split_chinese=config.get("tokenize_chinese_chars", True),
    )


def _byte_pairs(ids: dict[str, int], merges: list[Any], config: Json) -> Vocabulary:
    """Returns a BPE vocabulary. Each merge is two tokens, in a list or separated by a space."""
    if missing := [t for t in ("<s>", "</s>", "<unk>", *byte_pairs.ALPHABET) if t not in ids]:
        raise Unsupported(f"a byte-level BPE tokenizer without RoBERTa's token {missing[0]!r}")
    tokens = [token or f"[unused {i}]" for i, token in enumerate(_in_order(ids))]
    pairs = [tuple(merge.split() if isinstance(merge, str) else merge) for merge in merges]
    if not pairs or any(len(pair) != 2 or "".join(pair) not in ids for pair in pairs):
        raise Unsupported("BPE merges that are missing or do not fit its vocabulary")
    return Vocabulary(
        kind="bpe",
        size=len(tokens),
        sentencepiece_model=byte_pairs.merging_model(tokens, pairs, ids["<unk>"]),
        unknown_id=ids["<unk>"],
        prefix=(ids["<s>"],),
        suffix=(ids["</s>"],),
        separator=(ids["</s>"],),
        prefix_space=bool(config.get("add_prefix_space")),
    )


def _from_sentencepiece_file(path: Path) -> Vocabulary:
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
    special = {*_XLMR_OPENING, "<mask>"}
    return _sentencepiece(pieces, special, model.normalizer_spec.precompiled_charsmap)


def _sentencepiece(
    pieces: Iterable[tuple[str, float]], special: set[str], character_map: bytes
) -> Vocabulary:
    """Returns a vocabulary with a new SentencePiece model, whose ids are the checkpoint's."""
    model = ModelProto()
    model.normalizer_spec.precompiled_charsmap = character_map
    for text, score in pieces:
        piece = model.pieces.add(piece=text, score=round(score / _SCORE_STEP) * _SCORE_STEP)
        if text in special:  # No text can produce a control piece.
            piece.type = piece.UNKNOWN if text == "<unk>" else piece.CONTROL
    start, end, unknown = (_XLMR_OPENING.index(token) for token in ("<s>", "</s>", "<unk>"))
    return Vocabulary(
        kind="sentencepiece",
        size=len(model.pieces),
        sentencepiece_model=model.SerializeToString(),
        unknown_id=unknown,
        prefix=(start,),
        suffix=(end,),
        separator=(end,),
    )


def _read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")
