"""Times training on WikiQA through the train stage, beside a peer.

python -m benchmarks.training --model=re2 --data_dir=DIR
"""

import argparse
import functools
import tempfile
from pathlib import Path

from benchmarks.commands import training_speed
from benchmarks.side_by_side import PEER_HELP, compare

MODELS = {
    # Frozen 300-d word vectors, as the peer has. Their values do not affect the time.
    "re2": ["--flagfile=paper/re2_wd_wikiqa", "--embeddings=random", "--notrain_embeddings"],
    # Every weight learns, as in the peer.
    "minilm": [
        "--flagfile=bert",
        "--backbone=cross-encoder/ms-marco-MiniLM-L6-v2",
        "--train_embeddings",
    ],
}
BFLOAT16 = "--precision=mixed_bfloat16"
CASES = {
    "float32": ["--regularizer=none", "--precision=float32"],
    "bfloat16": ["--regularizer=none", BFLOAT16],
    "wd": ["--regularizer=wd", BFLOAT16],
    "wd-fresh": ["--regularizer=wd", "--critic_batches=fresh", BFLOAT16],
    "xla": ["--regularizer=none", "--xla", BFLOAT16],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="re2")
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["float32", "bfloat16"])
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=PEER_HELP)
    options = parser.parse_args()

    def pairs_per_second(case: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            # Evaluation is not timed, so a few pairs do for dev.
            dev = Path(folder, "dev.txt")
            dev.write_text("".join((options.data_dir / "WikiQA-dev.txt").open().readlines()[:50]))
            data = [f"--train_file={options.data_dir}/WikiQA-train.txt", f"--dev_file={dev}"]
            flags = [*data, "--task=ranking", f"--max_steps={options.steps}"]
            return training_speed(Path(folder, "run"), *MODELS[options.model], *flags, *CASES[case])

    ours = {case: functools.partial(pairs_per_second, case) for case in options.cases}
    compare(ours, options.peer_command, options.rounds)


if __name__ == "__main__":
    main()
