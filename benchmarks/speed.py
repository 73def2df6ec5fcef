"""Times kmatch beside PyTorch, and writes the speeds into docs/reference/benchmarks.md.

python -m benchmarks.speed --data_dir=WIKIQA --peers_python=PYTHON --re2_clone=DIR \
    --matchzoo_clone=DIR
"""

import argparse
import os
import platform
import re
import shlex
import statistics
import tempfile
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import kmatch
from benchmarks import scoring, startup, training, workloads
from benchmarks.commands import cost_of, stage
from benchmarks.side_by_side import in_turns, peer_speed
from kmatch.experiments.tables import markdown

PAGE = Path(__file__).parents[1] / "docs/reference/benchmarks.md"
START, END = "<!-- benchmarks.speed writes from here -->", "<!-- to here -->"
GRU_CHANNELS = 407  # As many as RI-Match's full signals give with 300-d word vectors.

Measure = Callable[[], float]


class Row(NamedTuple):
    """One comparison. Rows that hold the same function share its measurements."""

    work: str
    ours: Measure
    peer: str
    theirs: Measure


def untrained_runs(data_dir: Path, folder: Path) -> dict[str, Path]:
    """Makes a run of each model with no training step, since speed does not depend on weights."""
    flags = {
        "published_re2": training.MODELS["re2"],
        "bert": ["--flagfile=bert", f"--backbone={workloads.RERANKER}"],
        "best": ["--flagfile=best"],
        "balanced": ["--flagfile=balanced", f"--teacher={folder}/best"],
        **{name: [f"--flagfile={name}"] for name in ("re2", "ri_match", "decatt")},
    }
    data = training.data_flags(data_dir, 64, folder)
    for name, own in flags.items():
        cost_of(stage("train", *own, *data, "--max_steps=0", f"--run_dir={folder / name}"))
    return {name: folder / name for name in flags}


def comparisons(options: argparse.Namespace, runs: dict[str, Path], folder: Path) -> list[Row]:
    # These import TensorFlow, which writing the page does not need.
    import tensorflow as tf

    from benchmarks import spatial_gru

    def peer(script: str, *flags: str) -> Measure:
        command = [options.peers_python, "-m", f"benchmarks.peers.{script}", *flags]
        return partial(peer_speed, shlex.join(command))

    data = [f"--data_dir={options.data_dir}", f"--pairs={options.pairs}"]
    steps = f"--steps={options.steps}"
    library = partial(peer, "sentence_transformers", *data, steps)
    authors = partial(peer, "re2_authors", f"--clone={options.re2_clone}", *data, steps)
    matchzoo = partial(peer, "matchzoo_gru", f"--clone={options.matchzoo_clone}", steps)

    pairs = workloads.dev_pairs(options.data_dir)
    models = {name: kmatch.load(run) for name, run in runs.items()}
    models["encoder"] = kmatch.load(f"hf://{workloads.ENCODER}")

    def score(model: str, work: str = "bulk") -> Measure:
        return partial(scoring.speed, models[model], work, pairs, options.pairs)

    def train(model: str) -> Measure:
        return partial(training.speed, model, "float32", options.data_dir, options.steps)

    rows = workloads.wikiqa_rows(options.data_dir, "train")
    questions = list(dict.fromkeys(row[0] for row in rows))[: 3 * options.pairs]
    questions_file = workloads.write_csv(
        folder / "questions.csv", ["text"], [[q] for q in questions]
    )
    matrix = tf.random.normal([workloads.MATRIX_SIZE] * 2)

    reranker = library("--work=bulk")
    baseline, same = "The reranker in sentence-transformers", "sentence-transformers"
    return [
        Row("Scoring with `best`", score("best"), baseline, reranker),
        Row("Scoring with `bert` on the reranker", score("bert"), baseline, reranker),
        Row("Scoring with `balanced`", score("balanced"), baseline, reranker),
        Row("Scoring with `re2` or `fast`", score("re2"), baseline, reranker),
        Row("Scoring with `ri_match`", score("ri_match"), baseline, reranker),
        Row("Scoring with `decatt`", score("decatt"), baseline, reranker),
        Row(
            "The reranker, one pair a call", score("bert", "single"), same, library("--work=single")
        ),
        Row("Fine-tuning the reranker, batch 32", train("minilm"), same, library("--work=train")),
        Row("Ranking with the encoder", score("encoder", "rank"), same, library("--work=rank")),
        Row(
            f"Duplicates among {len(questions):,} questions, texts a second",
            lambda: len(questions) / workloads.seconds(kmatch.dedupe, models["encoder"], questions),
            "sentence-transformers' `paraphrase_mining`",
            library("--work=dedupe", str(questions_file)),
        ),
        Row("Training RE2, batch 128", train("re2"), "Its authors' code", authors("--work=train")),
        Row("Scoring with that RE2", score("published_re2"), "The same", authors("--work=bulk")),
        *(
            Row(
                f"{verb} a spatial GRU, {GRU_CHANNELS} channels",
                spatial_gru.measurement(GRU_CHANNELS, work, options.steps),
                "MatchZoo-py",
                matchzoo(f"--channels={GRU_CHANNELS}", f"--work={work}"),
            )
            for verb, work in [("Training", "train"), ("Scoring with", "score")]
        ),
        Row(
            "A large matrix product, GFLOP/s",
            partial(workloads.gigaflops, lambda: (matrix @ matrix).numpy()),
            "PyTorch",
            peer("matrix_product"),
        ),
    ]


def speed_table(rows: list[Row], rounds: int) -> str:
    """Measures both sides of each row in turns, and returns the medians in Markdown."""
    speeds = in_turns({side: side for row in rows for side in (row.ours, row.theirs)}, rounds)
    lines = [["work", "kmatch", "peer", "its speed", "ratio"]]
    for row in rows:
        ours, theirs = (statistics.median(speeds[side]) for side in (row.ours, row.theirs))
        lines.append(
            [row.work, f"{ours:,.0f}", row.peer, f"{theirs:,.0f}", f"{ours / theirs:.1f}×"]
        )
    gap = max(values[-1] / values[0] - 1 for values in speeds.values())
    note = f"Each speed is the median of {rounds} rounds, which differed by at most {gap:.0%}."
    return f"{markdown(lines)}\n\n{note}"


def hardware() -> str:
    """Describes the processor and those of its instructions that matter to these speeds."""
    info = Path("/proc/cpuinfo").read_text("utf-8")
    name = re.search(r"^model name\s*: (.*)", info, re.M)
    features = {"avx2": "AVX2", "avx512f": "AVX-512", "_vnni": "VNNI", "bf16": "bfloat16"}
    has = ", ".join(label for flag, label in features.items() if flag in info) or "no AVX2"
    lacks = ", ".join(label for flag, label in features.items() if flag not in info)
    return (
        f"These were measured on {len(os.sched_getaffinity(0))} cores of an "
        f"{name[1] if name else platform.machine()} processor with {has}"
        + (f" (it lacks {lacks})." if lacks else ".")
    )


def with_figures(page: str, figures: str) -> str:
    """Returns the page with `figures` in place of whatever stood between the two markers."""
    return f"{page[: page.index(START)]}{START}\n\n{figures}\n\n{page[page.index(END) :]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--peers_python", required=True, help="It has peers/requirements.txt.")
    parser.add_argument("--re2_clone", required=True, help="RE2's authors' PyTorch code.")
    parser.add_argument("--matchzoo_clone", required=True, help="MatchZoo-py's code.")
    parser.add_argument("--pairs", type=int, default=workloads.PAIRS)
    parser.add_argument("--steps", type=int, default=workloads.STEPS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--page", type=Path, default=PAGE)
    options = parser.parse_args()
    with_figures(options.page.read_text("utf-8"), "")  # A wrong page fails before the work.

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        runs = untrained_runs(options.data_dir, folder)
        speeds = speed_table(comparisons(options, runs, folder), options.rounds)
        print(speeds, flush=True)
        commands = startup.IMPORT | startup.first_step("re2_wd", folder)
        costs = startup.table(commands | startup.ten_pairs("bert", runs["bert"]), options.rounds)
        print(costs)
    figures = "\n\n".join([textwrap.fill(hardware(), 100), speeds, costs])
    options.page.write_text(with_figures(options.page.read_text("utf-8"), figures), "utf-8")
    print(f"Wrote {options.page}")


if __name__ == "__main__":
    main()
