"""Cuts a large file down to the sample that the candidates race on."""

import numpy as np

from kmatch.choice.work import Effort
from kmatch.data.folds import clusters_of
from kmatch.data.pairs import Pairs, copy_texts, write_arrays
from kmatch.storage import artifacts
from kmatch.storage.run import Run

_FEWEST_LONG_PAIRS = 400
_READ_BYTES = 1024  # A network reads about this much of a text.


def write_sample(data: Run, sample: Run, effort: Effort) -> None:
    """Gives `sample` as much of the train and dev pairs of `data` as `effort` allows.

    If that is all of them, the sample has the same fingerprint, so that the winner's run finds the
    race's held-out logits in the cache.
    """
    splits = {name: Pairs.open(data.pairs_of(name)) for name in ("train", "dev")}
    size = _size(splits["train"], effort)
    train_share = min(len(splits["train"]), max(0.8 * size, size - len(splits["dev"]))) / size
    limits = {"train": train_share * size, "dev": (1 - train_share) * size}
    kept = {name: _chosen_rows(pairs, round(limits[name])) for name, pairs in splits.items()}

    fingerprint = data.data_manifest["fingerprint"]
    if not all(keep.all() for keep in kept.values()):
        fingerprint = artifacts.fingerprint(fingerprint, size)
    with artifacts.new_artifact(sample.data, fingerprint=fingerprint) as draft:
        for name, keep in kept.items():
            pairs = splits[name]
            copy_texts(data.pairs_of(name), draft / name, keep)
            write_arrays(draft / name, pairs.labels[keep], pairs.groups[keep], pairs.lines[keep])
        artifacts.write_json(draft / artifacts.SUMMARY, dict(data.data_summary))


def _size(train: Pairs, effort: Effort) -> int:
    rows = np.arange(len(train))
    sides = (train.texts_a, train.texts_b)
    bytes_per_pair = sum(np.minimum(side.lengths(rows), _READ_BYTES).mean() for side in sides)
    by_bytes = max(effort.sample_bytes / bytes_per_pair, _FEWEST_LONG_PAIRS)
    return int(min(effort.sample_pairs, by_bytes))


def _chosen_rows(pairs: Pairs, most: int) -> np.ndarray:
    """Marks about `most` random pairs, in whole groups unless a single group has more."""
    if len(pairs) <= most:
        return np.ones(len(pairs), bool)
    random, clusters = np.random.default_rng(0), clusters_of(pairs)
    places = random.permutation(clusters.max() + 1)[clusters]
    # Within the group that the limit falls in, the best labels come first.
    order = np.lexsort((random.random(len(pairs)), -pairs.labels, places))
    return np.isin(np.arange(len(pairs)), order[:most])
