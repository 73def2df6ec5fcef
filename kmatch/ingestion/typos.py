"""Tells a mistyped label from a rare one."""

import numpy as np

RARE_ROWS = 3  # A label on fewer rows than this is rare.
RARE_SHARE = 0.05
_SLIP_SHARE = 0.005  # In a large file, the same slip can be made on this share of the rows.
_FAR = 3  # In widths of the other labels' range.


def far_outlier(labels: np.ndarray) -> float | None:
    """Returns a rare value far outside the others' range, such as 11 among 0 and 1, or None.

    Training scales labels by their range, so one such value would flatten all the rest.
    """
    most_rows = min(RARE_SHARE * len(labels), max(RARE_ROWS - 1, _SLIP_SHARE * len(labels)))
    for sign in (1, -1):
        values, counts = np.unique(sign * labels, return_counts=True)
        # Entry i describes the gap between values i and i + 1.
        gaps, widths, rows_below = np.diff(values), values[:-1] - values[0], counts.cumsum()[:-1]
        rows_above = len(labels) - rows_below
        # In a small file, a range is established only if its values repeat.
        is_repeated = rows_below >= RARE_ROWS * np.arange(1, len(values))
        is_rare = (rows_above <= most_rows) | ((rows_above == 1) & is_repeated)
        is_far = is_rare & (widths > 0) & (gaps > _FAR * widths)
        if is_far.any():
            return float(sign * values[is_far.argmax() + 1])
    return None
