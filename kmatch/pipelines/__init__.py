"""Each stage from end to end, a file each, for both the command line and Python."""
