"""Exporting a run for TF Serving, and checking the export before it goes live."""
