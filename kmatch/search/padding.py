"""An FAQ's answers as arrays of one width, which is how the `match` signature gives them."""

import numpy as np

from kmatch.search.faq import Answer

# These fill the places of a query that has too few entries.
NO_ID, NO_SCORE = -1, np.finfo(np.float32).min


def padded(answers: list[Answer], top_k: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the entries' positions and their scores, each as `[queries, top_k]`."""
    ids = np.full((len(answers), top_k), NO_ID, np.int32)
    scores = np.full(ids.shape, NO_SCORE)
    for row, answer in enumerate(answers):
        for place, entry in enumerate(answer.candidates):
            ids[row, place], scores[row, place] = entry.position, entry.score
    return ids, scores
