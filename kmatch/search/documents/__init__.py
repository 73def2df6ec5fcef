"""Searching a corpus of documents by meaning and by words together, from an index built once."""
