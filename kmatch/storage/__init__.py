"""Every stored path, atomic writes, fingerprints and metadata."""
