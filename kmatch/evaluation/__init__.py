"""Scoring a split and measuring the result."""
