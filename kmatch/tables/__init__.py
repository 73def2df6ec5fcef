"""This package finds a table's header and columns, reads its rows and writes results."""
