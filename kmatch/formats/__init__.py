"""This package reads each file format into rows of cells."""
