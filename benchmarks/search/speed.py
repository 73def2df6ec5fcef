"""Times building, reopening and updating an index of short passages, from Quora's questions.

python -m benchmarks.search.speed --data_dir=DIR [--rows 100000] [--peers_python=PEERS/bin/python]

With a peer, it compares the speed of indexing instead, once each model is loaded and warm.
"""

import argparse
import functools
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kmatch
from benchmarks import side_by_side
from benchmarks.commands import cost_of, stage
from kmatch.settings.search import SEARCH_ENCODER

_AFTER_IMPORTS = """
import sys, time
import kmatch.inference.graph, kmatch.inference.pretrained, stages.rank as rank
start = time.perf_counter()
rank.run_stage(rank.main, "", rank.GROUPS)
print(time.perf_counter() - start)
"""


def write_corpus(path: Path, texts: list[str]) -> None:
    rows = (json.dumps({"_id": f"d{at}", "text": text}) for at, text in enumerate(texts))
    path.write_text("\n".join(rows), "utf-8")


def life_of_an_index(texts: list[str], folder: Path) -> None:
    corpus, queries = folder / "corpus.jsonl", folder / "queries.txt"
    queries.write_text("How can I learn to cook at home?\n")
    flags = [f"--input_file={queries}", f"--candidates_file={corpus}"]
    flags += [f"--index_dir={folder}/index", f"--output_file={folder}/run.trec"]
    write_corpus(corpus, texts)
    build = cost_of(stage("rank", *flags))
    print(f"Build: {build.seconds:.0f} s, {build.megabytes:,.0f} MB", flush=True)
    printed = subprocess.check_output([sys.executable, "-c", _AFTER_IMPORTS, *flags])
    print(f"A second rank: {float(printed.split()[-1]):.1f} s after the imports", flush=True)
    write_corpus(corpus, [text + " Why?" * (at % 100 == 0) for at, text in enumerate(texts)])
    update = cost_of(stage("rank", *flags))
    share = update.seconds / build.seconds
    print(
        f"1% changed: {update.seconds:.0f} s ({share:.1%} of a build), {update.megabytes:,.0f} MB"
    )


def against_peer(texts: list[str], folder: Path, python: str, rounds: int) -> None:
    model = kmatch.load(f"hf://{SEARCH_ENCODER}")
    kmatch.index(texts[:64], model)

    def speed(name: str) -> float:
        start = time.perf_counter()
        kmatch.index(texts, model, index_dir=tempfile.mkdtemp(prefix=name, dir=folder))
        return len(texts) / (time.perf_counter() - start)

    write_corpus(corpus := folder / "corpus.jsonl", texts)
    peer = f"{python} -m benchmarks.peers.encode_corpus {SEARCH_ENCODER} {corpus}"
    side_by_side.compare({"kmatch": functools.partial(speed, "index")}, peer, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--words", type=int, default=100, help="The most words of a passage.")
    parser.add_argument("--peers_python", help="A Python that has sentence-transformers.")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    with gzip.open(
        arguments.data_dir / "quora/train_sample.tsv.gz", "rt", encoding="utf-8"
    ) as file:
        texts = list(dict.fromkeys(text for line in file for text in line.split("\t")[:2]))
    texts = list(dict.fromkeys(" ".join(text.split()[-arguments.words :]) for text in texts))
    texts = random.Random(0).sample(texts, arguments.rows)
    print(
        f"{len(texts):,} passages, of {sum(len(t.split()) for t in texts) / len(texts):.1f} words"
    )
    with tempfile.TemporaryDirectory() as folder:
        if arguments.peers_python:
            against_peer(texts, Path(folder), arguments.peers_python, arguments.rounds)
        else:
            life_of_an_index(texts, Path(folder))


if __name__ == "__main__":
    main()
