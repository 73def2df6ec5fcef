"""Times finding the duplicates among Quora's distinct questions, beside a peer.

python -m benchmarks.dedupe --data_dir=DIR --work=peer|growth [--rescorer=RUN]
"""

import argparse
import functools
import gzip
import random
import shlex
import tempfile
from pathlib import Path

import kmatch
from benchmarks import workloads
from benchmarks.commands import cost_of, stage
from benchmarks.side_by_side import PEER_HELP, compare


def questions(folder: Path) -> list[str]:
    """Returns the distinct texts, shuffled so that any first part is a fair sample."""
    texts = set()
    for path in folder.glob("*.tsv*"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            texts.update(text.strip() for line in file for text in line.split("\t")[:2])
    return random.Random(0).sample(sorted(texts - {""}), len(texts - {""}))


def saved(texts: list[str], path: Path) -> Path:
    return workloads.write_csv(path, ["text"], [[text] for text in texts])


def speed(model: object, texts: list[str], threshold: float | None, **settings: object) -> float:
    """Returns the texts a second of a warm model, from raw texts to clusters."""
    find = functools.partial(kmatch.dedupe, model, threshold=threshold, **settings)
    find(texts[:32])
    return len(texts) / workloads.seconds(find, texts)


def beside_peer(texts: list[str], options: argparse.Namespace, scratch: Path) -> None:
    ours = {}
    for precision in options.precisions:
        model = kmatch.load(options.model, precision)
        ours[precision] = functools.partial(speed, model, texts, workloads.DUPLICATE_THRESHOLD)
        if options.rescorer:
            rescorer = kmatch.load(options.rescorer, precision)
            flags = {"shortlist": options.model, "shortlist_size": options.shortlist_size}
            ours[f"{precision}, rescored"] = functools.partial(
                speed, rescorer, texts, None, **flags
            )
    file = shlex.quote(str(saved(texts, scratch / "texts.csv")))
    compare(ours, options.peer_command and f"{options.peer_command} {file}", options.rounds)


def growth(texts: list[str], options: argparse.Namespace, scratch: Path) -> None:
    """Times the whole command on a tenth of the texts and on all of them."""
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
    parser.add_argument("--model", default=f"hf://{workloads.ENCODER}")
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
