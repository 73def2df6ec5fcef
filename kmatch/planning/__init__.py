"""This package turns a command's settings into a run folder that is ready to train."""
