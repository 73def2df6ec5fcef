"""From files of pairs to batches. Nothing here knows a model."""
