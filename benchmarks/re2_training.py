"""Times RE2's training steps on WikiQA at the published settings, through the train stage.

python -m benchmarks.re2_training --data_dir=DIR --embeddings=glove.840B.300d.txt
"""

import argparse
import functools
import subprocess
import sys
import tempfile

from benchmarks.side_by_side import PEER_HELP, compare
from kmatch import artifacts

CASES = {
    "float32": ["--regularizer=none", "--precision=float32"],
    "bfloat16": ["--regularizer=none", "--precision=mixed_bfloat16"],
    "bfloat16+wd": ["--precision=mixed_bfloat16"],
    "bfloat16+wd+fresh": ["--precision=mixed_bfloat16", "--critic_batches=fresh"],
    "bfloat16+xla": ["--regularizer=none", "--precision=mixed_bfloat16", "--xla"],
}


def pairs_per_second(flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "stages.train", f"--run_dir={folder}", *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        summary = artifacts.Run.at(folder).training / artifacts.SUMMARY
        return artifacts.read_json(summary)["pairs_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="WikiQA's folder.")
    parser.add_argument("--embeddings", default="random", help="300-d vectors, as the peer has.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES)[:3])
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=PEER_HELP)
    options = parser.parse_args()
    shared = [
        "--flagfile=paper/re2_wd_wikiqa",
        "--dataset=wikiqa",
        f"--data_dir={options.data_dir}",
        f"--embeddings={options.embeddings}",
        "--notrain_embeddings",
        f"--max_steps={options.steps}",
    ]
    ours = {
        case: functools.partial(pairs_per_second, shared + CASES[case]) for case in options.cases
    }
    compare(ours, options.peer_command, options.rounds)


if __name__ == "__main__":
    main()
