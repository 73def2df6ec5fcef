"""Pretrained transformers: finding them, and reading their settings and weights."""
