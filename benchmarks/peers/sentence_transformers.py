"""Prints the speed of sentence-transformers, with its default settings, on one kind of work.

python -m benchmarks.peers.sentence_transformers --work=train|bulk|single|rank --data_dir=WIKIQA
python -m benchmarks.peers.sentence_transformers --work=dedupe TEXTS_CSV
"""

import argparse
import csv
import functools
import tempfile
import time
from pathlib import Path

from sentence_transformers import CrossEncoder, SentenceTransformer, util

from benchmarks import workloads

BATCH_SIZE = 32


def train(options: argparse.Namespace) -> float:
    """Fine-tunes every weight of the reranker, and returns pairs a second after the first step."""
    # These take seconds to import, and only training needs them.
    from datasets import Dataset
    from sentence_transformers import CrossEncoderTrainer, CrossEncoderTrainingArguments
    from transformers import TrainerCallback

    step_ends = []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            step_ends.append(time.perf_counter())

    rows = workloads.training_rows(options.data_dir, options.steps * BATCH_SIZE)
    data = Dataset.from_list([{"a": a, "b": b, "label": float(label)} for a, b, label in rows])
    with tempfile.TemporaryDirectory() as scratch:
        arguments = CrossEncoderTrainingArguments(
            scratch,
            num_train_epochs=1,
            per_device_train_batch_size=BATCH_SIZE,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        model = CrossEncoder(workloads.RERANKER)
        CrossEncoderTrainer(model, arguments, data, callbacks=[Clock()]).train()
    return BATCH_SIZE * (len(step_ends) - 1) / (step_ends[-1] - step_ends[0])


def score(options: argparse.Namespace) -> float:
    work = {"bulk": workloads.bulk, "single": workloads.single}[options.work]
    model = CrossEncoder(workloads.RERANKER)
    return work(model.predict, workloads.dev_pairs(options.data_dir), options.pairs)


def rank(options: argparse.Namespace) -> float:
    """Embeds the candidates once, as kmatch does, and then takes one query at a time."""
    model = SentenceTransformer(workloads.ENCODER)

    @functools.cache
    def embeddings(texts: tuple[str, ...]) -> object:
        return model.encode(list(texts), convert_to_tensor=True)

    def order(query: str, candidates: list[str]) -> object:
        return util.semantic_search(
            embeddings((query,)), embeddings(tuple(candidates)), top_k=len(candidates)
        )

    return workloads.ranking(order, workloads.dev_pairs(options.data_dir), options.pairs)


def dedupe(options: argparse.Namespace) -> float:
    """Returns texts a second. Each text keeps 50 neighbours, like kmatch's default shortlist."""
    with options.texts_file.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    model = SentenceTransformer(workloads.ENCODER)
    model.encode(texts[:32])
    return len(texts) / workloads.seconds(lambda: util.paraphrase_mining(model, texts, top_k=50))


WORK = {"train": train, "bulk": score, "single": score, "rank": rank, "dedupe": dedupe}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", choices=WORK, required=True)
    parser.add_argument("--data_dir", type=Path, help="WikiQA's folder.")
    parser.add_argument("--pairs", type=int, default=workloads.PAIRS)
    parser.add_argument("--steps", type=int, default=workloads.STEPS)
    parser.add_argument("texts_file", nargs="?", type=Path, help="A CSV file with a text column.")
    options = parser.parse_args()
    if not (options.texts_file if options.work == "dedupe" else options.data_dir):
        parser.error("dedupe needs a file of texts, and all other work needs --data_dir.")
    print(WORK[options.work](options))


if __name__ == "__main__":
    main()
