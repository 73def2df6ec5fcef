"""Checks every matcher on a GPU against the CPU, and times RE2+WD and MiniLM beside their peers.

python -m benchmarks.gpu FOLDER --data_dir=WIKIQA_DIR    # Ingests. It needs a full install.
python -m benchmarks.gpu FOLDER                          # Checks and times. JAX alone will do.
"""

import argparse
import concurrent.futures
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.commands import stage
from benchmarks.side_by_side import PEER_HELP, compare
from kmatch.settings.matchers import NETWORKS, TransformerSettings
from kmatch.storage import artifacts
from kmatch.storage.results import PREDICTIONS, read_rows
from kmatch.storage.run import Run

TIMED = {
    "re2": ["--flagfile=paper/re2_wd_wikiqa"],
    "bert": ["--flagfile=bert", "--train_embeddings"],  # Every weight learns, as in the peer.
}
_DEV_PAIRS = 200
_ON_CPU = {"JAX_PLATFORMS": "cpu"}


def ingested_for(matcher: str, folder: Path) -> Path:
    return folder / ("subwords" if issubclass(NETWORKS[matcher], TransformerSettings) else "words")


def prepare(folder: Path, data_dir: Path) -> None:
    """Ingests WikiQA's train and a little of its dev, once for each kind of matcher."""
    with tempfile.TemporaryDirectory() as scratch:
        data = ["--task=ranking"]
        for split, most in (("train", None), ("dev", _DEV_PAIRS)):
            rows = workloads.wikiqa_rows(data_dir, split)[:most]
            path = workloads.write_csv(Path(scratch, f"{split}.csv"), ["a", "b", "label"], rows)
            data.append(f"--{split}_file={path}")
        for matcher in TIMED:
            flags = [f"--matcher={matcher}", f"--run_dir={ingested_for(matcher, folder)}"]
            subprocess.run(stage("ingest", *flags, *data), check=True)


def run_stage(name: str, run: Run, *flags: str, **variables: str) -> np.ndarray:
    """Runs a stage on JAX, and returns its scores of dev."""
    # Several processes share the card, so none may claim its memory in advance.
    variables |= {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = stage(name, f"--run_dir={run.root}", *flags)
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return np.array([row["score"] for row in read_rows(run.evaluation_of("dev") / PREDICTIONS)])


def check(matcher: str, folder: Path, steps: int) -> str:
    """Trains from one seed on both devices, and returns a line on how far they differ."""
    flags = [f"--flagfile={matcher}_wd", f"--max_steps={steps}", "--batch_size=16", "--folds=0"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        gpu, cpu, usual = (
            Run(shutil.copytree(ingested_for(matcher, folder), Path(scratch, name)))
            for name in ("gpu", "cpu", "usual")
        )
        on_cpu = pool.submit(run_stage, "train", cpu, *flags, "--precision=float32", **_ON_CPU)
        as_usual = pool.submit(run_stage, "train", usual, *flags)
        scores = run_stage("train", gpu, *flags, "--precision=float32")
        scored = np.abs(scores - run_stage("evaluate", gpu, **_ON_CPU)).max()
        for training in (on_cpu, as_usual):
            training.result()
        trained, rounded = (abs(last_dev_loss(gpu) - last_dev_loss(each)) for each in (cpu, usual))
        return (
            f"{matcher + '_wd':12} on the {gpu.training_summary['device']}: scores differ by "
            f"{scored:.0e} when scored on the CPU. The loss on dev differs by {trained:.0e} when "
            f"trained there, and by {rounded:.0e} in {usual.training_summary['precision']}."
        )


def last_dev_loss(run: Run) -> float:
    """Returns dev's loss after the last step, since the best checkpoint may be untrained."""
    return artifacts.read_json(run.history)["points"][-1]["dev"]["loss"]


def speed(matcher: str, folder: Path, steps: int) -> float:
    flags = [*TIMED[matcher], f"--max_steps={steps}", "--epochs=1000", "--patience=0"]
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(shutil.copytree(ingested_for(matcher, folder), Path(scratch, "run")))
        run_stage("train", run, *flags, f"--eval_steps={steps}")
        return run.training_summary["pairs_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data_dir", type=Path, help="WikiQA's folder, to fill `folder` from.")
    parser.add_argument("--check", nargs="*", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--check_steps", type=int, default=10)
    parser.add_argument("--time", nargs="*", choices=TIMED, default=list(TIMED))
    parser.add_argument("--steps", type=int, default=600, help="Of each timed run.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--re2_peer", help=PEER_HELP)
    parser.add_argument("--bert_peer", help=PEER_HELP)
    options = parser.parse_args()
    if options.data_dir:
        prepare(options.folder, options.data_dir)
        return
    with concurrent.futures.ThreadPoolExecutor(max((os.cpu_count() or 1) // 3, 1)) as pool:
        checks = [pool.submit(check, m, options.folder, options.check_steps) for m in options.check]
        for each in checks:
            print(each.exception() or each.result(), flush=True)
    for matcher in options.time:
        ours = {matcher: lambda matcher=matcher: speed(matcher, options.folder, options.steps)}
        compare(ours, getattr(options, f"{matcher}_peer"), options.rounds)


if __name__ == "__main__":
    main()
