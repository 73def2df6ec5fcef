"""These helpers make small sets of labelled pairs, in memory or in a file."""

import csv

import numpy as np

from kmatch.data.arrays import Ragged
from kmatch.data.pairs import Pairs

THINGS = ["drill", "kettle", "monitor", "router", "blender", "printer", "speaker", "camera"]


def pairs_of(texts, labels=None, groups=None):
    def side(own):
        encoded = [text.encode() for text in own]
        offsets = np.cumsum([0, *map(len, encoded)])
        return Ragged(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    zeros = np.zeros(len(texts), np.int32)
    labels = np.array(zeros if labels is None else labels, np.float64)
    groups = zeros if groups is None else np.array(groups)
    return Pairs(*map(side, zip(*texts, strict=True)), labels, groups, zeros)


def product_rows(count, seed=0):
    """Returns pairs of product titles. A fifth match, and only their model numbers show it."""
    random, rows = np.random.default_rng(seed), []
    for row in range(count):
        thing, (own, other) = random.choice(THINGS), random.choice(9000, 2, replace=False) + 1000
        listed = own if row % 5 == 0 else other
        rows.append((f"Acme {thing} SR-{own}", f"{thing} by acme, sr{listed}", int(own == listed)))
    return rows


def write_rows(path, rows, header=("text_a", "text_b", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path
