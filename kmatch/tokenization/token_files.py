"""This module writes a run's tokens: a vocabulary, any embedding table, and each split's ids."""

import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from kmatch.backbones import hub
from kmatch.backbones.backbone import read_backbone
from kmatch.data import tokens
from kmatch.data.arrays import Ragged, RaggedWriter, copy_out
from kmatch.data.languages import languages_of
from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.progress import chunks, with_progress
from kmatch.settings.matchers import MULTILINGUAL_MINILM
from kmatch.storage import artifacts
from kmatch.storage.run import SPLITS, Run
from kmatch.tokenization import embeddings as tables
from kmatch.tokenization import sources, tokenizers
from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer
from kmatch.tokenization.vocabulary import Vocabulary

_MOST_UNKNOWN = 0.5
_MULTILINGUAL_SIZE = 100_000
_ENGLISH = "although everybody thought their children knew something about yesterday"
_SAMPLE_PAIRS = 2000
_SAMPLE_BYTES = 4096
_CHUNK_TEXTS = 8192
_CHUNK_BYTES = 1 << 20


def write_tokens(
    run: Run, *, embeddings: str | None, backbone: str | None, max_length: int, prompts: str = ""
) -> None:
    """Tokenizes the run's splits, with the tokenizer of either `embeddings` or a `backbone`."""
    source = embeddings or backbone
    if not source or (embeddings and backbone):
        raise UserError("Pass either `embeddings` or `backbone`.")
    splits = {name: Pairs.open(run.pairs_of(name)) for name in filter(run.has_split, SPLITS)}
    inputs: dict[str, Any] = {"embeddings": embeddings, "backbone": backbone}
    inputs |= {"max_length": max_length} | ({"prompts": prompts} if prompts else {})
    fingerprint = sources.tokens_fingerprint(run, **inputs)

    with artifacts.new_artifact(run.tokens, fingerprint=fingerprint, **inputs) as draft:
        if earlier := hub.trained_run(source):
            vocabulary = Vocabulary.load(earlier.tokens)
            if embeddings:
                shutil.copy(earlier.tokens / tokens.EMBEDDINGS_FILE, draft)
        elif embeddings:
            vocabulary = _write_embeddings(embeddings, splits["train"], max_length, draft)
        else:
            if prompts == "auto":
                prompts = "sides" if run.data_summary["task"] == "ranking" else "shared"
            vocabulary = backbone_vocabulary(source, "backbone", prompts)
        vocabulary.save(draft)

        tokenizer = Tokenizer(vocabulary, max_length)
        warnings = []
        if embeddings != tokens.RANDOM:
            setting = "embeddings" if embeddings else "backbone"
            _require_readable(tokenizer, splits["train"], setting, source)
            warnings = _language_warnings(tokenizer, splits["train"], setting)
        summary = {
            "source": source,
            "pretrained": embeddings != tokens.RANDOM,
            "tokenizer": vocabulary.kind,
            "vocabulary_size": vocabulary.size,
            "max_length": max_length,
            "warnings": warnings,
            "splits": {
                name: tokenize_split(tokenizer, pairs, draft / name)
                for name, pairs in splits.items()
            },
        }
        artifacts.write_json(draft / artifacts.SUMMARY, summary)


def backbone_vocabulary(name: str, setting: str | None, prompts: str = "") -> Vocabulary:
    """Returns a backbone's vocabulary, with its `prompts` if those are `sides` or `shared`.

    It also downloads the weights, now that nothing else can refuse the model.
    """
    folder = hub.model_folder(name, setting, with_weights=False)
    vocabulary = read_vocabulary(folder, hub.subject_of(name, setting))
    hub.model_folder(name, setting)
    if not prompts:
        return vocabulary
    return tokenizers.with_prompts(
        vocabulary, read_backbone(name, setting).sentence.prompts, prompts
    )


def load_tokenizer(folder: Path) -> Tokenizer:
    """Returns the tokenizer that wrote `folder`, which is a run's tokens folder."""
    max_length = artifacts.read_manifest(folder)["max_length"]
    return Tokenizer(Vocabulary.load(folder), max_length)


def tokenize_split(tokenizer: Tokenizer, pairs: Pairs, folder: Path) -> dict[str, Any]:
    """Writes the ids that `Tokens.open(folder)` reads, and returns their statistics."""
    summary: dict[str, Any] = {}
    total = unknown = truncated = 0
    for side, texts in (("a", pairs.texts_a), ("b", pairs.texts_b)):
        lengths = [np.zeros(0, np.int32)]
        with (
            RaggedWriter(folder / f"token_ids_{side}", np.int32) as token_writer,
            RaggedWriter(folder / f"word_ids_{side}", np.int32) as word_writer,
        ):
            for chunk in _chunks(texts):
                token_ids, word_ids, was_cut = tokenizer.tokenize(tokenizer.prompted(chunk, side))
                values = token_ids.values.numpy()
                lengths.append(np.diff(token_ids.row_splits.numpy()).astype(np.int32))
                token_writer.append(values, lengths[-1])
                word_writer.append(word_ids.values.numpy(), lengths[-1])
                total += len(values)
                unknown += int(tokenizer.vocabulary.is_unknown(values).sum())
                truncated += int(was_cut.numpy().sum())
        summary[f"lengths_{side}"] = _length_statistics(np.concatenate(lengths))
    return summary | {
        "tokens": total,
        "unknown_share": unknown / max(total, 1),
        "truncated_share": truncated / max(2 * len(pairs), 1),
    }


def _length_statistics(lengths: np.ndarray) -> dict[str, float]:
    empty = int((lengths == 0).sum())
    lengths = lengths if len(lengths) else np.zeros(1)
    median, p95, longest = map(int, np.percentile(lengths, [50, 95, 100], method="higher"))
    mean = float(lengths.mean())
    return {"mean": mean, "median": median, "p95": p95, "max": longest, "empty": empty}


def _write_embeddings(embeddings: str, train: Pairs, max_length: int, folder: Path) -> Vocabulary:
    """Writes the embedding table into `folder`, and returns the vocabulary that indexes it."""
    if embeddings == tokens.RANDOM:
        vocabulary, table = tables.random(_word_counts(train, max_length))
    elif path := sources.vector_file(embeddings):
        vocabulary, table = tables.from_vector_file(path, _word_counts(train, max_length))
    else:
        model = hub.model_folder(embeddings, "embeddings")
        vocabulary, table = tables.from_model(model, hub.subject_of(embeddings, "embeddings"))
    np.save(folder / tokens.EMBEDDINGS_FILE, table)
    return vocabulary


def _word_counts(pairs: Pairs, max_length: int) -> Iterator[dict[bytes, int]]:
    """Yields how often each word occurs, for one chunk of texts after another."""

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def count(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        words = tokenizers.split_words(tokenizers.readable_start(texts, max_length))
        return tf.unique_with_counts(words[:, :max_length].values)

    for chunk in itertools.chain(_chunks(pairs.texts_a), _chunks(pairs.texts_b)):
        words, _, counts = count(chunk)
        yield dict(zip(words.numpy(), counts.numpy().tolist(), strict=True))


def _require_readable(tokenizer: Tokenizer, train: Pairs, setting: str, source: str) -> None:
    """Refuses a tokenizer to which most of train's tokens are unknown, as in a foreign script.

    It judges by an evenly spaced sample, so that a large file is refused at once.
    """
    sample = [
        copy_out(texts[row], slice(_SAMPLE_BYTES)).tobytes()
        for texts in (train.texts_a, train.texts_b)
        for row in range(0, len(train), len(train) // _SAMPLE_PAIRS + 1)
    ]
    token_ids, _ = tokenizer(tf.constant(sample, tf.string))
    unknown = tokenizer.vocabulary.is_unknown(token_ids.values.numpy())
    if unknown.sum() > _MOST_UNKNOWN * len(unknown):
        remedies = []
        if source != MULTILINGUAL_MINILM:
            remedies += [f"`{setting}={MULTILINGUAL_MINILM}` (50 languages)"]
        if setting == "embeddings":
            remedies += ["a fastText file for the language", "`embeddings=random`"]
        name = f"`{setting}={source}`"
        if hub.trained_run(source):
            name, remedies = f"The run {source}", ["a new run that does not start from it"]
        raise UserError(
            f"{name} cannot read this text: {unknown.mean():.0%} of train's tokens are "
            f"unknown to it. Use {' or '.join(remedies) or 'a model trained on the language'}."
        )


def _language_warnings(tokenizer: Tokenizer, train: Pairs, setting: str) -> list[str]:
    """Returns a warning if the model is an English one, and many of train's texts are not."""
    # An English vocabulary is small, and has a token for each of these words.
    is_english = tokenizer.vocabulary.size < _MULTILINGUAL_SIZE and (
        len(tokenizer.spell(_ENGLISH)) == len(_ENGLISH.split())
    )
    if tokenizer.vocabulary.kind == "words" or not is_english:
        return []
    languages = languages_of(train)
    if not languages.needs_multilingual:
        return []
    return [
        f"the model knows only English, and {languages}. Train with no `matcher`, which chooses a "
        f"model for the language, or pass `{setting}={MULTILINGUAL_MINILM}`."
    ]


def _chunks(texts: Ragged) -> Iterator[tf.Tensor]:
    """Yields the texts in order as `string[n]` tensors, each bounded in texts and in bytes."""
    start, sizes = 0, with_progress(np.diff(texts.offsets), "Tokenizing", "texts")
    for lengths in chunks(sizes, int, _CHUNK_TEXTS, _CHUNK_BYTES):
        offsets = texts.offsets[start : start + len(lengths) + 1]
        joined = copy_out(texts.values, slice(offsets[0], offsets[-1])).tobytes()
        yield tf.strings.substr(joined, offsets[:-1] - offsets[0], np.diff(offsets))
        start += len(lengths)
