"""The HTTP server. It reaches a model only through `Model`, so it needs no framework."""
