"""From tables of labelled pairs to a run's train, dev and test splits."""
