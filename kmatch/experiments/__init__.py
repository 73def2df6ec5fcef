"""Grids of runs over seeds, and what can be concluded from them."""
