"""Times a warm model on the raw texts of WikiQA's dev set through the Python API, beside a peer.

python -m benchmarks.scoring --run_dir=RUN --data_dir=DIR --work=bulk
"""

import argparse
import functools
import random
import statistics
import timeit
from pathlib import Path

import kmatch
from benchmarks.side_by_side import PEER_HELP, compare
from kmatch.inference.model import Model

Pairs = list[tuple[str, str]]


def dev_pairs(data_dir: Path) -> Pairs:
    lines = (data_dir / "WikiQA-dev.txt").read_text("utf-8").splitlines()
    return [tuple(line.split("\t")[:2]) for line in lines]


def bulk(model: Model, pairs: Pairs) -> float:
    # Other pairs in each round: batches of the very same sizes would flatter it.
    pairs = random.sample(pairs, len(pairs) * 9 // 10)
    return len(pairs) / timeit.timeit(lambda: model.score(pairs), number=1)


def single(model: Model, pairs: Pairs) -> float:
    """One over the median latency."""
    calls = (functools.partial(model.score, [pair]) for pair in pairs[:300])
    return 1 / statistics.median(timeit.timeit(call, number=1) for call in calls)


def rank(model: Model, pairs: Pairs) -> float:
    """100 queries against the same 1,000 candidates."""
    queries, candidates = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    model.rank("", [""])  # So that nothing is left of the last round's candidates.
    seconds = timeit.timeit(
        lambda: [model.rank(q, candidates[:1000]) for q in queries[:100]], number=1
    )
    return 100 * 1000 / seconds


WORK = {"bulk": bulk, "single": single, "rank": rank}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run_dir", required=True)
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--work", choices=WORK, default="bulk")
    parser.add_argument("--precisions", nargs="+", default=["float32", "mixed_bfloat16"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=PEER_HELP)
    options = parser.parse_args()

    pairs = dev_pairs(options.data_dir)
    ours = {}
    for precision in options.precisions:
        model = kmatch.load(options.run_dir, precision)
        model.score(pairs[:64])
        ours[precision] = functools.partial(WORK[options.work], model, pairs)
    compare(ours, options.peer_command, options.rounds)


if __name__ == "__main__":
    main()
