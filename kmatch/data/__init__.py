"""This package stores a run's pairs and tokens, and makes batches of them."""
