"""Answering from an FAQ and finding duplicates: both shortlist, then score, then decide."""
