"""Makes a student's starting point: its teacher, without the heads and units that matter least."""
