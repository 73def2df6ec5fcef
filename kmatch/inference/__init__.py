"""A loaded model that scores raw strings, from a run, an export or the hub."""
