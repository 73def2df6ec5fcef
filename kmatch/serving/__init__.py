"""Exports for TF Serving, and the checks that they must pass."""
