"""The parts of the report, which is one self-contained HTML page on a run or a sweep."""
