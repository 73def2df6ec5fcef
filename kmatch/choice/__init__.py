"""The automatic choice of a model: which candidates suit the data, and the race between them."""
