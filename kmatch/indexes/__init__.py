"""This package finds the texts that are likeliest to match a query, by words or by vectors."""
