"""The graph that scores raw strings, and loading a run or an export to use it."""
