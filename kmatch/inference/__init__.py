"""Loading a model from a run, an export or the hub, and scoring raw strings with it."""
