"""File formats: from a user's bytes to rows of cells."""
