"""This package finds wrong answers for matching pairs, so that they can train a ranker."""
