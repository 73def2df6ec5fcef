"""Measures search and FAQ answering with default settings, through the functions that users call.

python -m benchmarks.search --data_dir=DIR [--parts cranfield facts clinc covid] [--work_dir=DIR]
"""

import argparse
import logging
import tempfile
from pathlib import Path

import pandas as pd

import kmatch
from benchmarks.search import facts
from kmatch.formats.paths import find_one_file
from kmatch.indexes.bm25 import BM25Index
from kmatch.metrics.retrieval import NDCG, query_metrics
from kmatch.search.documents.qrels import read_qrels
from kmatch.settings.data import FileSettings


def cranfield(data_dir: Path, work_dir: Path) -> None:
    folder = data_dir / "cranfield"
    corpus = find_one_file(f"{folder}/corpus.jsonl*", "data_dir")
    files = {"input_file": folder / "queries.jsonl", "candidates_file": corpus}
    test = folder / "qrels/test.tsv"
    print(f"Cranfield, BM25 with no stemming: {NDCG} {_plain_bm25(*files.values(), test):.3f}")
    metrics = kmatch.evaluate(**files, qrels_file=test, output_dir=work_dir / "no-labels")
    print(f"Cranfield, BM25: {NDCG} {metrics[f'bm25_{NDCG}']:.3f}")
    print(f"Cranfield, no labels: {NDCG} {metrics[NDCG]:.3f}", flush=True)
    model = kmatch.train(
        **files, qrels_file=folder / "qrels/train.tsv", run_dir=work_dir / "search"
    )
    metrics = kmatch.evaluate(model.path, **files, qrels_file=test)
    print(f"Cranfield, trained: {NDCG} {metrics[NDCG]:.3f}", flush=True)


def _plain_bm25(queries_file: Path, corpus_file: Path, qrels_file: Path) -> float:
    queries, corpus = (
        pd.read_json(file, lines=True, dtype=str).set_index("_id")
        for file in (queries_file, corpus_file)
    )
    qrels = read_qrels(qrels_file, FileSettings())
    found = BM25Index(corpus.text.tolist()).search(queries.text[list(qrels)].tolist(), 10)
    runs = (dict(zip(corpus.index[at], s, strict=True)) for at, s in zip(*found, strict=True))
    return sum(each[NDCG] for each in map(query_metrics, qrels.values(), runs)) / len(qrels)


def clinc(data_dir: Path, work_dir: Path) -> None:
    folder, other = data_dir / "clinc150", work_dir / "unanswerable.csv"
    dev = pd.read_csv(folder / "dev.csv.gz")
    dev[dev.answer.isna()][["question"]].to_csv(other, index=False)
    files = {"faq_file": folder / "faq.csv", "unanswerable_file": other}
    model = kmatch.train(**files, run_dir=work_dir / "clinc")
    metrics = kmatch.evaluate(model.path, input_file=folder / "test.csv.gz")
    print(
        "CLINC150: {p@1:.3f} of in-scope queries are right, {answered_rightly:.3f} are answered "
        "rightly, and {false_answer_rate:.1%} of the others get an answer".format(**metrics),
        flush=True,
    )


def covid(data_dir: Path, work_dir: Path) -> None:
    """Its FAQ has one question an answer, and the queries are rewordings of those."""
    file, queries = data_dir / "covid-faq/faq_covidbert.csv", work_dir / "reworded.csv"
    faq = pd.read_csv(file).assign(question=lambda faq: faq.question.str.strip())
    pairs = pd.read_csv(file.with_name("eval_question_similarity_en.csv")).query("similar == 1")
    asked = pairs.assign(question=pairs.question_1.str.strip()).merge(faq)
    asked.assign(question=asked.question_2)[["question", "answer"]].to_csv(queries, index=False)
    model = kmatch.train(faq_file=file, run_dir=work_dir / "covid")
    metrics = kmatch.evaluate(model.path, input_file=queries)
    print(
        "COVID FAQ: {p@1:.3f} of {queries} queries are right, against {bm25_p@1:.3f} for BM25, "
        "and {answered_rightly:.3f} are answered rightly".format(**metrics),
        flush=True,
    )


def main() -> None:
    parts = {"cranfield": cranfield, "facts": facts.measure, "clinc": clinc, "covid": covid}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--work_dir", type=Path, help="Keeps the runs, and shows their logs.")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    if arguments.work_dir:
        arguments.work_dir.mkdir(parents=True, exist_ok=True)
        logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts:
            parts[name](arguments.data_dir, arguments.work_dir or Path(scratch))


if __name__ == "__main__":
    main()
