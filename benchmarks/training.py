"""Times training on WikiQA through the train stage, beside a peer.

python -m benchmarks.training --model=re2|minilm --data_dir=DIR --cases float32 bfloat16 wd
"""

import argparse
import functools
import tempfile
from pathlib import Path

from benchmarks import workloads
from benchmarks.commands import training_speed
from benchmarks.side_by_side import PEER_HELP, compare

MODELS = {
    # The peer has frozen 300-d word vectors too. Their values do not affect the time.
    "re2": ["--flagfile=paper/re2_wd_wikiqa", "--embeddings=random", "--notrain_embeddings"],
    # Every weight learns, as in the peer.
    "minilm": ["--flagfile=bert", f"--backbone={workloads.RERANKER}", "--train_embeddings"],
}
BATCH_SIZES = {"re2": 128, "minilm": 32}
BFLOAT16 = "--precision=mixed_bfloat16"
CASES = {
    "float32": ["--regularizer=none", "--precision=float32"],
    "bfloat16": ["--regularizer=none", BFLOAT16],
    "wd": ["--regularizer=wd", BFLOAT16],
    "wd-fresh": ["--regularizer=wd", "--critic_batches=fresh", BFLOAT16],
    "xla": ["--regularizer=none", "--xla", BFLOAT16],
}


def data_flags(data_dir: Path, count: int, folder: Path) -> list[str]:
    """Writes `count` training pairs and a tiny dev set, and returns the flags that name them."""
    header = ["text_a", "text_b", "label"]
    dev_rows = workloads.wikiqa_rows(data_dir, "dev")[:16]
    train = workloads.write_csv(
        folder / "train.csv", header, workloads.training_rows(data_dir, count)
    )
    dev = workloads.write_csv(folder / "dev.csv", header, dev_rows)
    return [f"--train_file={train}", f"--dev_file={dev}"]


def speed(model: str, case: str, data_dir: Path, steps: int) -> float:
    """Trains for one epoch of `steps` steps, and returns the pairs a second."""
    with tempfile.TemporaryDirectory() as scratch:
        data = data_flags(data_dir, steps * BATCH_SIZES[model], Path(scratch))
        flags = [*MODELS[model], *CASES[case], *data, f"--batch_size={BATCH_SIZES[model]}"]
        return training_speed(Path(scratch, "run"), *flags, "--epochs=1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="re2")
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["float32", "bfloat16"])
    parser.add_argument("--steps", type=int, default=workloads.STEPS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=PEER_HELP)
    options = parser.parse_args()

    ours = {
        case: functools.partial(speed, options.model, case, options.data_dir, options.steps)
        for case in options.cases
    }
    compare(ours, options.peer_command, options.rounds)


if __name__ == "__main__":
    main()
