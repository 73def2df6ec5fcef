"""This package holds the transformer encoder of every family of backbones, and its parts."""
