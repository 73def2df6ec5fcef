"""Vocabularies, tokenizers and embedding tables."""
