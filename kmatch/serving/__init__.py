"""Exporting a run as a SavedModel that scores raw strings, and loading one."""
