"""This module makes an embedding table and its vocabulary: pretrained, from a file, or random."""

import collections
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import safetensors
import tensorflow as tf

from kmatch.errors import UserError
from kmatch.tokenization import normalization, tokenizers
from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from kmatch.tokenization.vector_files import VectorFile
from kmatch.tokenization.vocabulary import Vocabulary

ROW_LENGTH = 6.0  # GloVe vectors are about this long, and the matchers were tuned for them.
COMMON_WORDS = 200_000
UNKNOWN_ROWS = 8192
RANDOM_DIM = 300
_MOST_COUNTED_WORDS = 2_000_000
_WORDS_PER_CHUNK = 65_536
_WORD_BYTES = 4096

Embeddings = tuple[Vocabulary, np.ndarray]  # The table is float32 [vocabulary.size, dim].


def from_model(folder: Path, subject: str) -> Embeddings:
    """Returns a transformer's vocabulary and its input embeddings. Errors open with `subject`."""
    vocabulary = read_vocabulary(folder, subject)
    table = _input_table(folder, subject)
    if len(table) < vocabulary.size:
        raise UserError(
            f"{subject} has {vocabulary.size} tokens but only {len(table)} embeddings. "
            "Its tokenizer and its weights must come from the same model."
        )
    table = table[: vocabulary.size].astype(np.float32, copy=False)
    _standardise(table)
    return vocabulary, table


def _input_table(folder: Path, subject: str) -> np.ndarray:
    for path in sorted(folder.glob("*.safetensors")):
        try:
            with safetensors.safe_open(path, "numpy") as weights:
                for name in weights.keys():  # noqa: SIM118, it is not iterable
                    if name.endswith(("word_embeddings.weight", "tok_embeddings.weight")):
                        return weights.get_tensor(name)
        except safetensors.SafetensorError as error:
            raise UserError(f"{path} is damaged ({error}). Download it again.") from None
    raise UserError(
        f"{subject} has no word embeddings in a .safetensors file. Pass a BERT-style model as "
        "transformers' save_pretrained writes it."
    )


def from_vector_file(path: Path, train_words: Iterable[dict[bytes, int]]) -> Embeddings:
    """Returns vectors for the file's most frequent words, and for its others that train uses.

    Random rows follow, into which unknown words are hashed.
    """
    file = VectorFile.open(path)
    rows = _rows_by_folded_word(file.words)
    if not rows:
        raise UserError(f"`embeddings`: {path} holds no single words. Pass a file of word vectors.")
    used = {word for counts in train_words for word in counts if word in rows}
    words = [word for rank, word in enumerate(rows) if rank < COMMON_WORDS or word in used]

    table = _random_rows(len(words) + UNKNOWN_ROWS, file.vectors.shape[1])
    known = table[: len(words)]
    file.read_into(known, np.array([rows[word] for word in words]))
    _standardise(known)
    return _word_vocabulary(words), table


def _rows_by_folded_word(words: list[bytes]) -> dict[bytes, int]:
    """Maps each case-folded word that the tokenizer can produce to its first row in the file.

    Files list frequent words first, so the vector of "the" is kept, and not that of "The".
    """
    rows: dict[bytes, int] = {}
    for start in range(0, len(words), _WORDS_PER_CHUNK):
        texts = normalization.utf8_start(words[start : start + _WORDS_PER_CHUNK], _WORD_BYTES)
        folded = normalization.fold(texts).numpy()
        first_words = tf.strings.reduce_join(tokenizers.split_words(texts)[:, :1], axis=1).numpy()
        for row in np.flatnonzero((folded == first_words) & (folded != b"")).tolist():
            rows.setdefault(folded[row], start + row)
    return rows


def random(train_words: Iterable[dict[bytes, int]]) -> Embeddings:
    """Returns random vectors for train's most frequent words. They are the same on every run."""
    totals: collections.Counter[bytes] = collections.Counter()
    for counts in train_words:
        totals.update(counts)
        if len(totals) > _MOST_COUNTED_WORDS:  # Serial numbers and the like would fill memory.
            totals = collections.Counter(dict(totals.most_common(_MOST_COUNTED_WORDS // 2)))
    words = [word for word, _ in totals.most_common(COMMON_WORDS)]
    return _word_vocabulary(words), _random_rows(len(words) + UNKNOWN_ROWS, RANDOM_DIM)


def _word_vocabulary(words: list[bytes]) -> Vocabulary:
    return Vocabulary(
        kind="words",
        size=len(words) + UNKNOWN_ROWS,
        tokens=tuple(word.decode() for word in words),
        unknown_id=len(words),
    )


def _random_rows(count: int, dim: int) -> np.ndarray:
    table = np.random.default_rng(0).standard_normal((count, dim), np.float32)
    _scale_rows(table)
    return table


def _standardise(table: np.ndarray) -> None:
    """Centres a table in place and scales each row to `ROW_LENGTH`."""
    table -= table.mean(axis=0, dtype=np.float64).astype(np.float32)
    _scale_rows(table)


def _scale_rows(table: np.ndarray) -> None:
    lengths = np.sqrt(np.einsum("ij,ij->i", table, table, dtype=np.float64))
    table *= (ROW_LENGTH / np.where(lengths > 0, lengths, 1.0))[:, None]
