"""Trains every matcher on JAX, then times RE2+WD on WikiQA at batch 128, beside a peer.

python -m benchmarks.gpu FOLDER --data_dir=DIR    # With a full install: fills FOLDER.
python -m benchmarks.gpu FOLDER                   # With JAX alone, and no network.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import safetensors.numpy

from benchmarks.commands import stage, training_speed
from benchmarks.side_by_side import PEER_HELP, compare
from benchmarks.training import MODELS
from kmatch.backbones.hub import model_folder
from kmatch.settings.matchers import MINILM, NETWORKS, TransformerSettings
from kmatch.storage import artifacts
from kmatch.storage.run import Run

BATCH_SIZE = 128


def start_of(matcher: str, folder: Path) -> tuple[Path, list[str]]:
    """Returns the ingested run that a matcher starts from, and its flags."""
    flags = [f"--flagfile={matcher}_wd", "--max_length=128"]
    if issubclass(NETWORKS[matcher], TransformerSettings):
        return folder / "subwords", [*flags, f"--backbone={folder}/backbone"]
    return folder / "words", [*flags, "--embeddings=random", "--notrain_embeddings"]


def prepare(folder: Path, data_dir: Path) -> None:
    """Ingests only the questions that training uses, so that the folder is small enough to copy."""
    write_narrow_minilm(folder / "backbone")
    with tempfile.TemporaryDirectory() as scratch:
        data = ["--task=ranking"]
        for split, most in (("train", None), ("dev", 50)):
            lines = (data_dir / f"WikiQA-{split}.txt").read_text("utf-8").splitlines()
            answered = {line.split("\t")[0] for line in lines if line.endswith("\t1")}
            kept = [line for line in lines if line.split("\t")[0] in answered][:most]
            Path(scratch, f"{split}.txt").write_text("\n".join(kept), "utf-8")
            data.append(f"--{split}_file={scratch}/{split}.txt")
        for run, flags in (start_of(matcher, folder) for matcher in ("re2", "bert")):
            subprocess.run(stage("ingest", *flags, *data, f"--run_dir={run}"), check=True)


def write_narrow_minilm(folder: Path) -> None:
    """Writes MiniLM cut to a quarter of its width, which only shows that a transformer trains."""
    source = model_folder(MINILM, "backbone")
    config = artifacts.read_json(source / "config.json")
    narrow = {name: config[name] // 4 for name in ("hidden_size", "intermediate_size")}
    artifacts.write_json(folder / "config.json", config | narrow)
    shutil.copyfile(source / "vocab.txt", folder / "vocab.txt")
    cut = {config[name]: size for name, size in narrow.items()}
    weights = {
        name: weight[tuple(slice(cut.get(size)) for size in weight.shape)].copy()
        for name, weight in safetensors.numpy.load_file(source / "model.safetensors").items()
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors")


def train(ingested: Path, *flags: str) -> dict:
    """Trains on a copy of the `ingested` run, and returns the summary."""
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(shutil.copytree(ingested, Path(scratch, "run")))
        training_speed(run.root, *flags)
        return run.training_summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data_dir", type=Path, help="WikiQA's folder, to fill `folder` from.")
    parser.add_argument("--matchers", nargs="*", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--matcher_steps", type=int, default=20)
    parser.add_argument("--steps", type=int, default=600, help="Of each timed run.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=PEER_HELP)
    options = parser.parse_args()
    if options.data_dir:
        prepare(options.folder, options.data_dir)
        return
    os.environ["KERAS_BACKEND"] = "jax"

    for matcher in options.matchers:
        ingested, flags = start_of(matcher, options.folder)
        summary = train(ingested, *flags, f"--max_steps={options.matcher_steps}")
        result = "{steps} steps on the {device} in {precision}, dev {metric} {best_value:.3f}"
        print(f"{matcher + '_wd':28}{result.format_map(summary)}", flush=True)

    summaries = []

    def pairs_per_second() -> float:
        flags = [*MODELS["re2"], f"--batch_size={BATCH_SIZE}", "--patience=0", "--epochs=1000"]
        summaries.append(train(options.folder / "words", *flags, f"--max_steps={options.steps}"))
        return summaries[-1]["pairs_per_second"]

    compare({"re2_wd": pairs_per_second}, options.peer_command, options.rounds)
    milliseconds = 1000 * BATCH_SIZE / statistics.median(s["pairs_per_second"] for s in summaries)
    where = "on the {device} in {precision}".format_map(summaries[0])
    print(f"RE2+WD takes {milliseconds:,.1f} ms a batch of {BATCH_SIZE}, {where}.")


if __name__ == "__main__":
    main()
