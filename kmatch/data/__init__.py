"""A run's stored pairs and tokens, and the batches that are made of them."""
