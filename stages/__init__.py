"""The command line. Each stage is a script that parses flags and calls one pipeline."""
