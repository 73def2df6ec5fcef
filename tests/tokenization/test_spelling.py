"""Each tokenizer spells out a text's tokens as the model sees them."""

import sentencepiece

from kmatch.tokenization.tokenizers import Tokenizer
from kmatch.tokenization.vocabulary import Vocabulary
from tests.support.inputs import SAMPLE


def test_words_are_spelled_even_if_unknown():
    tokenizer = Tokenizer(Vocabulary(kind="words", size=9, tokens=("the",), unknown_id=1), 4)
    assert tokenizer.spell("The zebra, 花园 grows") == ["the", "zebra", "花", "园"]
    assert tokenizer.spell("...") == []


def test_word_pieces_are_spelled_as_the_model_sees_them():
    tokens = ("[UNK]", "cat", "##s", "!")
    vocabulary = Vocabulary(kind="wordpiece", size=4, tokens=tokens, unknown_id=0, lowercase=True)
    assert Tokenizer(vocabulary, 8).spell("Cats! Dogs") == ["cat", "##s", "!", "[UNK]"]


def test_sentence_pieces_are_spelled_as_their_library_spells_them(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SAMPLE.read_text("utf-8").splitlines()[:50]),
        model_prefix=tmp_path / "pieces",
        vocab_size=120,
        minloglevel=2,
    )
    model = (tmp_path / "pieces.model").read_bytes()
    vocabulary = Vocabulary(kind="sentencepiece", size=120, unknown_id=0, sentencepiece_model=model)
    text = "the water is rising"
    expected = sentencepiece.SentencePieceProcessor(model_proto=model).encode(text, out_type=str)
    assert Tokenizer(vocabulary, 64).spell(text) == expected
