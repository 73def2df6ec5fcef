"""This package turns a user's tables into a run's train, dev and test splits."""
