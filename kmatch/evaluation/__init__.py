"""Scoring a run's stored pairs with its matcher, and measuring and describing the results."""
