"""Comparing records with no labels, by their spelling, words and meaning."""
