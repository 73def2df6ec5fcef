"""Holds the portable tokenizer equal to the one in a SavedModel."""

import functools

from kmatch.inference.tensorflow_runtime import as_tensor
from kmatch.tokenization.portable import PortableTokenizer

portable_of = functools.lru_cache(1)(
    lambda own: PortableTokenizer.of(own.vocabulary, own.max_length)
)


def assert_portable_agrees(tokenizer, texts):
    token_ids, word_ids, truncated = tokenizer.tokenize(as_tensor(texts))
    expected = zip(token_ids.to_list(), word_ids.to_list(), truncated.numpy(), strict=True)
    ours = portable_of(tokenizer).tokenize(texts)
    for row, (text, theirs) in enumerate(zip(texts, expected, strict=True)):
        own = slice(*ours.row_splits[row : row + 2])
        found = ours.token_ids[own].tolist(), ours.word_ids[own].tolist(), ours.truncated[row]
        assert found == theirs, ascii(text)
