"""Writing a version for TF Serving, and checking it before it appears."""
