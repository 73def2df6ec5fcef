"""Finding the rows that stand for the same thing, within one table or between two."""
