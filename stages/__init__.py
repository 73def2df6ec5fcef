"""One thin script a stage: flags in, one library call, a summary out."""
