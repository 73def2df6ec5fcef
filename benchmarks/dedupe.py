"""Times finding the duplicates among Quora's distinct questions, beside a peer.

python -m benchmarks.dedupe --data_dir=DIR --work=peer|growth [--rescorer=RUN]
"""

import argparse
import csv
import functools
import gzip
import math
import random
import shlex
import tempfile
import timeit
from pathlib import Path

import kmatch
from benchmarks.commands import cost_of, stage
from benchmarks.side_by_side import PEER_HELP, compare
from kmatch.settings.matchers import MINILM


def questions(folder: Path) -> list[str]:
    """Shuffled, so that any first part is a fair sample."""
    texts = set()
    for path in folder.glob("*.tsv*"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            texts.update(text.strip() for line in file for text in line.split("\t")[:2])
    return random.Random(0).sample(sorted(texts - {""}), len(texts - {""}))


def saved(texts: list[str], path: Path) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([text] for text in ["text", *texts])
    return path


def beside_peer(texts: list[str], options: argparse.Namespace, scratch: Path) -> None:
    """A warm model, from raw texts to pairs. The speed counts every pair, scored or not."""

    def speed(model: object, **settings: object) -> float:
        seconds = timeit.timeit(lambda: kmatch.dedupe(model, texts, **settings), number=1)
        print(f"{len(texts):,} texts in {seconds:.1f} s")
        return math.comb(len(texts), 2) / seconds

    ours = {}
    for precision in options.precisions:
        model = kmatch.load(options.model, precision)
        model.embed(texts[:64])
        ours[precision] = functools.partial(speed, model, threshold=0.9)
        if options.rescorer:
            rescorer = kmatch.load(options.rescorer, precision)
            settings = {"shortlist": options.model, "shortlist_size": options.shortlist_size}
            ours[f"{precision}, rescored"] = functools.partial(speed, rescorer, **settings)
    file = shlex.quote(str(saved(texts, scratch / "texts.csv")))
    compare(ours, options.peer_command and f"{options.peer_command} {file}", options.rounds)


def growth(texts: list[str], options: argparse.Namespace, scratch: Path) -> None:
    """The whole command, on a tenth of the texts and on all of them."""
    flags = [f"--model={options.model}", "--threshold=0.9", f"--output_file={scratch}/out.csv"]
    costs = []
    for count in (len(texts) // 10, len(texts)):
        file = saved(texts[:count], scratch / "texts.csv")
        costs.append(cost_of(stage("dedupe", f"--input_file={file}", *flags)))
        print(f"{count:8,} texts {costs[-1].seconds:7.1f} s {costs[-1].megabytes:6,.0f} MB")
    print(f"Time grew {costs[1].seconds / costs[0].seconds:.1f} times.")


WORK = {"peer": (beside_peer, 20_000), "growth": (growth, None)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="TSVs of text, text, label.")
    parser.add_argument("--work", choices=WORK, default="peer")
    parser.add_argument("--texts", type=int, help="By default 20,000 for peer, all for growth.")
    parser.add_argument("--model", default=f"hf://{MINILM}")
    parser.add_argument("--rescorer", help="A run that also scores what --model shortlists.")
    parser.add_argument("--shortlist_size", type=int, help="For --rescorer.")
    parser.add_argument("--precisions", nargs="+", default=["float32", "mixed_bfloat16"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=f"{PEER_HELP} It is given a CSV file of the texts.")
    options = parser.parse_args()

    work, usual_count = WORK[options.work]
    with tempfile.TemporaryDirectory() as scratch:
        work(questions(options.data_dir)[: options.texts or usual_count], options, Path(scratch))


if __name__ == "__main__":
    main()
