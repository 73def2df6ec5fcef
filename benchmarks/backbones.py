"""Times each family of backbones beside sentence-transformers, on short and on long texts.

python -m benchmarks.backbones --data_dir=DIR --peers_python=PEERS/bin/python

Both compute in float32 from raw text, and fine-tune every weight. Each library measures a model in
a process of its own, short texts first, so the growth of its peak memory is that of the long ones.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import backbone_work, workloads

# Each has the most tokens that it is given.
MODELS = {
    "ibm-granite/granite-embedding-small-english-r2": 1000,
    "cross-encoder/nli-deberta-v3-xsmall": 512,
    "sentence-transformers/all-mpnet-base-v2": 384,
}


def score(name: str, max_length: int) -> backbone_work.Work:
    import kmatch

    model = kmatch.load(f"hf://{name}")
    return lambda pairs, _: backbone_work.scoring_speed(model.score, pairs)


def train(name: str, max_length: int) -> backbone_work.Work:
    import kmatch
    from kmatch.storage.run import Run

    def speed(pairs: workloads.Pairs, batch_size: int) -> float:
        rows = [(a, b, n % 2) for n, (a, b) in enumerate(pairs)]
        flags = {"backbone": name, "max_length": max_length, "batch_size": batch_size}
        flags |= (
            {"matcher": "bert"}
            if backbone_work.reads_pairs(name)
            else {"matcher": "sbert", "head": "cosine"}
        )
        with tempfile.TemporaryDirectory() as scratch:
            header, run = ["text_a", "text_b", "label"], Run(Path(scratch, "run"))
            dev = [("a", "b", 0), ("c", "d", 1)]
            kmatch.train(
                workloads.write_csv(Path(scratch, "train.csv"), header, rows),
                dev_file=workloads.write_csv(Path(scratch, "dev.csv"), header, dev),
                run_dir=run.root,
                **flags | {"task": "classification", "epochs": 1, "folds": 0},
                **{"train_embeddings": True, "precision": "float32"},
            )
            return run.training_summary["pairs_per_second"]

    return speed


def measure(python: str, module: str, *arguments: object) -> dict[str, list[float]]:
    printed = subprocess.check_output([python, "-m", module, *map(str, arguments)])
    return json.loads(printed.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="It has `wikiqa` and `cranfield`.")
    parser.add_argument("--peers_python", required=True)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--work", nargs="+", choices=("score", "train"), default=["score", "train"])
    options = parser.parse_args()
    print("| model | work | texts | their pairs a second | ours | ratio | their GB | ours |")
    for name in options.models:
        for work in options.work:
            arguments = "--one", work, name, MODELS[name], options.data_dir
            theirs = measure(options.peers_python, "benchmarks.peers.backbones", *arguments)
            ours = measure(sys.executable, "benchmarks.backbones", *arguments)
            for texts in ours:
                (slow, large), (fast, small) = theirs[texts], ours[texts]
                figures = (
                    f"{slow:.3g} | {fast:.3g} | {fast / slow:.1f}× | {large:.1f} | {small:.1f}"
                )
                print(f"| {name.partition('/')[2]} | {work} | {texts} | {figures} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        backbone_work.report({"score": score, "train": train}, *sys.argv[2:])
    else:
        main()
