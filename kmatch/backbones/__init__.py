"""This package finds pretrained transformers, and reads their configs and weights."""
