"""Sweeps over settings and seeds, and the comparisons that say which differences are real."""
