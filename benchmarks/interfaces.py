"""Times each matcher through each interface, on short and long texts. Prints a Markdown table.

python -m benchmarks.interfaces
"""

import argparse
import csv
import functools
import random
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

import kmatch
from benchmarks.commands import cost_of, stage, training_speed
from kmatch.ingestion.sources import SAMPLE
from kmatch.settings.matchers import NETWORKS

WORDS = {"short": (8, 14), "long": (16, 80)}  # On average, in text_a and in text_b.
Pairs = list[tuple[str, str]]


def made_up_pairs(count: int, words: tuple[int, int], seed: int) -> Pairs:
    """Returns random texts that all differ, so that no model gains by a repeated text."""
    with SAMPLE.open(encoding="utf-8") as file:
        vocabulary = " ".join(row["answer"] for row in csv.DictReader(file)).split()
    draw = random.Random(seed)

    def text(mean: int) -> str:
        return " ".join(draw.choices(vocabulary, k=draw.randint(mean // 2, mean * 3 // 2)))

    return [(text(words[0]), text(words[1])) for _ in range(count)]


def write(path: Path, pairs: Pairs) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(*pair, n % 2) for n, pair in enumerate(pairs)]
        csv.writer(file).writerows([("text_a", "text_b", "label"), *rows])
    return path


def bulk_and_single(score: Callable[[Pairs], object], pairs: Pairs) -> list[str]:
    def seconds(some: Pairs) -> float:
        return timeit.timeit(functools.partial(score, some), number=1)

    # A server soon meets each size of single pair, so those are warmed up, but not the bulk.
    for some in [pairs[:64], *([pair] for pair in pairs[:30])]:
        seconds(some)
    latency = statistics.median(seconds([pair]) for pair in pairs[:30])
    return [f"{len(pairs) / seconds(pairs):,.0f}/s", f"{latency * 1000:.1f} ms"]


def measure(matcher: str, draw: Callable[[int], Pairs], folder: Path) -> list[str]:
    pairs = draw(0)
    run, file, dev = (
        folder / "run",
        write(folder / "all.csv", pairs),
        write(folder / "dev.csv", pairs[:16]),
    )
    flags = [f"--flagfile={matcher}", f"--train_file={file}", f"--dev_file={dev}", "--max_steps=8"]
    cells = [f"{training_speed(run, *flags):,.0f}/s"]
    version = kmatch.export(run, folder / "export")
    for command in (
        stage("evaluate", f"--run_dir={run}", f"--input_file={file}"),
        stage(
            "predict",
            f"--model={version}",
            f"--input_file={file}",
            f"--output_file={folder}/out.csv",
        ),
    ):
        cost = cost_of(command)
        cells.append(f"{cost.seconds:.1f} s, {cost.megabytes / 1024:.1f} GB")
    cells += bulk_and_single(kmatch.load(run).score, pairs)

    saved = tf.saved_model.load(str(version))

    def serve(some: Pairs) -> object:
        text_a, text_b = map(tf.constant, zip(*some, strict=True))
        return saved.signatures["serving_default"](text_a=text_a, text_b=text_b)["score"].numpy()

    with_huge_text = [("a question", "a very long text " * 100_000), *draw(2)]
    cells += bulk_and_single(serve, draw(1))
    seconds = timeit.timeit(lambda: serve(with_huge_text), number=1)
    cells.append(f"{len(pairs) / seconds:,.0f}/s")
    if matcher == "ri_match":  # It has no portable form.
        return [*cells, "", ""]
    return cells + bulk_and_single(kmatch.load(run, precision="int8").score, pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matchers", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--texts", nargs="+", choices=WORDS, default=list(WORDS))
    parser.add_argument("--pairs", type=int, default=400)
    options = parser.parse_args()

    columns = ["matcher", "texts", "train", "evaluate", "predict", "Python", "one pair"]
    columns += ["SavedModel", "one pair", "beside 1.7 MB", "int8", "one pair"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for matcher in options.matchers:
        for texts in options.texts:
            with tempfile.TemporaryDirectory() as folder:
                cells = measure(
                    matcher,
                    functools.partial(made_up_pairs, options.pairs, WORDS[texts]),
                    Path(folder),
                )
            print("|", " | ".join([f"`{matcher}`", texts, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
