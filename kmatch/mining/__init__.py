"""From matching pairs alone to labelled ranking files."""
