"""What is compared: each kind of work, with kmatch's model and the peers' checkpoint."""

from pathlib import Path
from typing import NamedTuple

from benchmarks import workloads
from benchmarks.commands import cost_of, stage
from benchmarks.runtimes.checkpoints import CHECKPOINTS
from kmatch.settings.training import INT8


class Case(NamedTuple):
    title: str
    work: str  # A key of `WORK`.
    checkpoint: str  # A key of `CHECKPOINTS`.
    ours: tuple[str, ...]  # The arguments of `kmatch.load`.


def cases(work_dir: Path) -> dict[str, Case]:
    reranker = (str(work_dir / "reranker"),)
    minilm, granite = ((f"hf://{CHECKPOINTS[name].name}", INT8) for name in ("minilm", "granite"))
    return {
        "score": Case("All pairs", "score", "reranker", reranker),
        "rank": Case("The top 10 of 100", "rank", "reranker", reranker),
        "single": Case("One pair a call", "single", "reranker", reranker),
        "minilm": Case("Embedding with MiniLM", "embed", "minilm", minilm),
        "granite": Case("Embedding with granite", "embed", "granite", granite),
    }


def export_reranker(data_dir: Path, work_dir: Path) -> None:
    """Exports the reranker as published, from a run of no steps on WikiQA, unless that is done."""
    if not (export := work_dir / "reranker").exists():
        run = f"--run_dir={work_dir / 'run'}"
        data = ["--dataset=wikiqa", f"--data_dir={data_dir / 'wikiqa'}"]
        model = ["--flagfile=bert", f"--backbone={workloads.RERANKER}", "--max_steps=0"]
        cost_of(stage("train", run, *data, *model))
        cost_of(stage("export", run, f"--export_dir={export}", "--format=portable"))
