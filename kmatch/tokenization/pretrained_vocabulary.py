"""This module reads the tokenizer of a Hugging Face checkpoint or a keras-hub preset."""

import dataclasses
import importlib.metadata
from pathlib import Path

from google.protobuf.message import DecodeError

from kmatch.backbones.family import Json, Unsupported
from kmatch.errors import UserError
from kmatch.storage import artifacts, cache
from kmatch.tokenization import byte_pair_vocabulary, unigram_vocabulary
from kmatch.tokenization.tokenizer_json import in_order, steps_of
from kmatch.tokenization.vocabulary import Vocabulary

_BERT_CLASSES = ("Bert", "DistilBert", "Electra", "MobileBert", "MPNet")
_BERT_STEPS = ["BertNormalizer", "BertPreTokenizer"]
_BYTES_WORTH_CACHING = 3_000_000  # A `tokenizer.json` of this size takes a second to convert.


def read_vocabulary(folder: Path, subject: str) -> Vocabulary:
    """Returns the vocabulary of the model in `folder`, or refuses a tokenizer of another kind.

    Errors open with `subject`, which names the model: see `hub.subject_of`.
    """
    try:
        vocabulary = _from_cache(folder)
    except Unsupported as problem:
        raise UserError(
            f"{subject} has {problem}. Choose a model with a WordPiece, byte-level BPE or "
            "SentencePiece unigram tokenizer, such as sentence-transformers/all-MiniLM-L6-v2."
        ) from None
    except (KeyError, FileNotFoundError, UnicodeDecodeError, DecodeError) as error:
        raise UserError(
            f"{subject} has damaged or missing tokenizer files ({type(error).__name__}: {error}). "
            "Save or download the model again."
        ) from None
    if artifacts.read_optional_json(folder / "sentence_bert_config.json").get("do_lower_case"):
        return dataclasses.replace(vocabulary, lowercase=True)
    return vocabulary


def _from_cache(folder: Path) -> Vocabulary:
    """Reads the folder's vocabulary. A large one is converted only once."""
    path = folder / "tokenizer.json"
    if not path.exists() or path.stat().st_size < _BYTES_WORTH_CACHING:
        return _from_files(folder)
    key = cache.content_digest(path), _config_of(folder), importlib.metadata.version("kmatch")
    cached = cache.cache_folder() / "vocabularies" / artifacts.fingerprint(*key)
    if not artifacts.is_artifact(cached):
        with artifacts.new_artifact(cached) as draft:
            _from_files(folder).save(draft)
    return Vocabulary.load(cached)


def _config_of(folder: Path) -> Json:
    config = artifacts.read_optional_json(folder / "special_tokens_map.json")
    return config | artifacts.read_optional_json(folder / "tokenizer_config.json")


def _from_files(folder: Path) -> Vocabulary:
    description = artifacts.read_optional_json(folder / "tokenizer.json")
    config = _config_of(folder)
    if "class_name" in description:
        return _from_preset(folder / "assets" / "tokenizer", description)
    if description:
        return _from_description(description, config)
    added = artifacts.read_optional_json(folder / "added_tokens.json")
    _require_none_added([token for token in added if token not in config.values()])
    if (folder / "sentencepiece.bpe.model").exists():
        _require_class(config, ("XLMRoberta",))
        return unigram_vocabulary.from_xlmr_file(folder / "sentencepiece.bpe.model")
    if (folder / "vocab.txt").exists():
        _require_class(config, _BERT_CLASSES)
        return _wordpiece(_read_lines(folder / "vocab.txt"), config)
    if (folder / "merges.txt").exists():
        _require_class(config, ("Roberta",))
        lines = _read_lines(folder / "merges.txt")
        merges = [line for line in lines if line.strip() and "#version:" not in line]
        ids = artifacts.read_json(folder / "vocab.json") | added
        return byte_pair_vocabulary.from_merges(ids, merges, config, {})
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
    model, vocabulary = description["model"], None
    normalizers = steps_of(description["normalizer"], "normalizers")
    steps = [*normalizers, *steps_of(description["pre_tokenizer"], "pretokenizers")]
    if "merges" in model:
        vocabulary = byte_pair_vocabulary.from_description(description, config)
    else:
        _require_none_added([t["content"] for t in description["added_tokens"] if not t["special"]])
    if "unk_id" in model:
        vocabulary = unigram_vocabulary.from_description(description, config)
    elif model.get("continuing_subword_prefix") == "##" and steps == _BERT_STEPS:
        normalizer = normalizers["BertNormalizer"]
        defaults = {
            "do_lower_case": normalizer["lowercase"],
            "strip_accents": normalizer["strip_accents"],
            "tokenize_chinese_chars": normalizer["handle_chinese_chars"],
        }
        vocabulary = _wordpiece(in_order(model["vocab"]), defaults | config)
    if vocabulary is None:
        kind = ", ".join([*steps, model.get("type", "subwords")])
        raise Unsupported(f"a tokenizer of another kind ({kind})")
    return vocabulary


def _from_preset(assets: Path, description: Json) -> Vocabulary:
    match description["class_name"]:
        case "BertTokenizer" | "DistilBertTokenizer":
            # keras-hub leaves accents on, though uncased BERT was trained without them.
            lowercase = description["config"]["lowercase"]
            strip_accents = lowercase or description["config"]["strip_accents"]
            config = {"do_lower_case": lowercase, "strip_accents": strip_accents}
            return _wordpiece(_read_lines(assets / "vocabulary.txt"), config)
        case "XLMRobertaTokenizer":
            return unigram_vocabulary.from_xlmr_file(assets / "vocabulary.spm")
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
        separator=(special_id("sep"),) * str(config.get("tokenizer_class")).startswith("MPNet"),
        lowercase=lowercase,
        strip_accents=lowercase if strip_accents is None else strip_accents,
        split_chinese=config.get("tokenize_chinese_chars", True),
    )


def _read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")
