"""The work that is timed, written once so that kmatch and its peers do the same.

The peers run in an environment of their own, so this file imports only the standard library.
"""

import csv
import functools
import random
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

Pairs = list[tuple[str, str]]
Score = Callable[[Pairs], object]
Rank = Callable[[str, list[str]], object]

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
PAIRS = 600  # How many pairs one measurement scores, unless `--pairs` says otherwise.
STEPS = 7  # How many training steps one measurement takes. The first is never timed.
DUPLICATE_THRESHOLD = 0.9
GRIDS, GRID_HEIGHT, GRID_WIDTH, GRU_UNITS = 64, 16, 40, 10
MATRIX_SIZE = 2048


def wikiqa_rows(data_dir: Path, split: str) -> list[list[str]]:
    """Returns the split's rows, each a question, a sentence and a label."""
    lines = (data_dir / f"WikiQA-{split}.txt").read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines]


def dev_pairs(data_dir: Path) -> Pairs:
    return [(question, sentence) for question, sentence, _ in wikiqa_rows(data_dir, "dev")]


def training_rows(data_dir: Path, count: int) -> list[list[str]]:
    """Returns a fixed sample of the training rows whose question has a right answer."""
    rows = wikiqa_rows(data_dir, "train")
    answered = {question for question, _, label in rows if label == "1"}
    return random.Random(0).sample([row for row in rows if row[0] in answered], count)


def write_csv(path: Path, header: list[str], rows: list) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def seconds(work: Callable, *arguments: object) -> float:
    return timeit.timeit(functools.partial(work, *arguments), number=1)


def bulk(score: Score, pairs: Pairs, count: int) -> float:
    """Returns the pairs a second of one call with `count` pairs."""
    score(pairs[:32])
    # Each round draws other pairs, because kernels are cached for batch shapes already seen.
    return count / seconds(score, random.sample(pairs, count))


def single(score: Score, pairs: Pairs, count: int) -> float:
    """Returns one over the median latency of `count` / 4 calls with one pair each."""
    some = random.sample(pairs, count // 4)
    return 1 / statistics.median(seconds(score, [pair]) for pair in some)


def ranking(rank: Rank, pairs: Pairs, count: int) -> float:
    """Returns the pairs a second of ranking `count` candidates for `count` / 10 queries."""
    queries, candidates = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    queries, candidates = queries[: count // 10], random.sample(candidates, count)
    rank("A warm-up", ["This also replaces the embeddings of the last round's candidates."])
    return len(queries) * count / seconds(lambda: [rank(query, candidates) for query in queries])


def calls_a_second(work: Callable[[], object], calls: int) -> float:
    """Times `calls` calls, after one that warms up or compiles."""
    work()
    return calls / timeit.timeit(work, number=calls)


def gigaflops(multiply: Callable[[], object]) -> float:
    """Returns the rate of a function that multiplies two matrices of `MATRIX_SIZE` squared."""
    return calls_a_second(multiply, 5) * 2 * MATRIX_SIZE**3 / 1e9
