"""Times a warm model on the raw texts of WikiQA's dev set through the Python API, beside a peer.

python -m benchmarks.scoring --run_dir=RUN --data_dir=DIR --work=bulk|single|rank
"""

import argparse
import functools
from pathlib import Path
from typing import Any

import kmatch
from benchmarks import workloads
from benchmarks.side_by_side import PEER_HELP, compare

WORK = {"bulk": workloads.bulk, "single": workloads.single, "rank": workloads.ranking}


def speed(model: Any, work: str, pairs: workloads.Pairs, count: int = workloads.PAIRS) -> float:
    """Returns the pairs a second of a loaded model on one kind of `WORK`."""
    return WORK[work](model.rank if work == "rank" else model.score, pairs, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run_dir", required=True)
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--work", choices=WORK, default="bulk")
    parser.add_argument("--pairs", type=int, default=workloads.PAIRS)
    parser.add_argument("--precisions", nargs="+", default=["float32", "mixed_bfloat16"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=PEER_HELP)
    options = parser.parse_args()

    pairs = workloads.dev_pairs(options.data_dir)
    ours = {
        precision: functools.partial(
            speed, kmatch.load(options.run_dir, precision), options.work, pairs, options.pairs
        )
        for precision in options.precisions
    }
    compare(ours, options.peer_command, options.rounds)


if __name__ == "__main__":
    main()
