"""This package holds vocabularies, tokenizers and embedding tables."""
