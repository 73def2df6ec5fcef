"""Users' tables: finding the header and the columns, reading rows and writing results."""
