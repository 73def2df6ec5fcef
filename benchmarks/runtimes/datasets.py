"""The test sets, each as labelled pairs and as lists of BM25's best 100 candidates."""

import functools
import random
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks import workloads
from kmatch.formats.paths import find_one_file
from kmatch.indexes.bm25 import BM25Index
from kmatch.search.documents.qrels import read_qrels
from kmatch.settings.data import FileSettings

CANDIDATES = 100
Row = tuple[str, str, float]  # A query, a document and its grade.


class Dataset(NamedTuple):
    rows: list[Row]  # The pairs whose MAP is measured.
    lists: list[tuple[str, list[str]]]  # Queries, each with its candidates.
    grades: dict[str, dict[str, float]]  # Each query's right documents.

    def sample(self, work: str, characters: int) -> list:
        """Returns a fixed sample of a kind of work's items, with at least so many characters."""
        items = {
            "embed": list(dict.fromkeys(document for _, document, _ in self.rows)),
            "rank": self.lists,
        }.get(work, [(query, document) for query, document, _ in self.rows])
        chosen = []
        for item in random.Random(0).sample(items, len(items)):
            if characters > 0:
                chosen.append(item)
                characters -= len(str(item))
        return chosen


def _searched(rows: list[Row], documents: list[str], queries: int) -> Dataset:
    """Keeps the queries that have a right answer, and searches for a sample of so many of them."""
    grades: dict[str, dict[str, float]] = {}
    for query, document, grade in rows:
        if grade > 0:
            grades.setdefault(query, {})[document] = grade
    asked = random.Random(0).sample(list(grades), min(queries, len(grades)))
    documents = list(dict.fromkeys(documents))
    found = BM25Index(documents).search(asked, CANDIDATES).positions
    lists = [(q, [documents[at] for at in best]) for q, best in zip(asked, found, strict=True)]
    return Dataset([row for row in rows if row[0] in grades], lists, grades)


def wikiqa(data_dir: Path, split: str = "test") -> Dataset:
    rows = workloads.wikiqa_rows(data_dir / "wikiqa", split)
    rows = [(question, sentence, float(label)) for question, sentence, label in rows]
    return _searched(rows, [sentence for _, sentence, _ in rows], queries=100)


def trecqa(data_dir: Path) -> Dataset:
    questions, sentences, labels = (
        (data_dir / "trecqa/raw-test" / name).read_text("utf-8").splitlines()
        for name in ("a.toks", "b.toks", "sim.txt")
    )
    rows = list(zip(questions, sentences, map(float, labels), strict=True))
    return _searched(rows, sentences, queries=100)


def cranfield(data_dir: Path, split: str = "test") -> Dataset:
    """It labels only right documents, so its pairs are those of its lists."""
    queries, corpus = (
        pd.read_json(find_one_file(f"{data_dir}/cranfield/{name}.jsonl*", "data_dir"), lines=True)
        .astype(str)
        .set_index("_id")
        .text
        for name in ("queries", "corpus")
    )
    qrels = read_qrels(data_dir / f"cranfield/qrels/{split}.tsv", FileSettings())
    rows = [(queries[q], corpus[d], grade) for q in qrels for d, grade in qrels[q].items()]
    _, lists, grades = _searched(rows, corpus.tolist(), queries=40)
    rows = [(query, each, grades[query].get(each, 0)) for query, found in lists for each in found]
    return Dataset(rows, lists, grades)


@functools.cache
def load(name: str, data_dir: Path) -> Dataset:
    return DATASETS[name](data_dir)


def calibration(data_dir: Path, work: str) -> list:
    """Returns short and long items from training splits, to calibrate static quantization."""
    short, long = wikiqa(data_dir, "train"), cranfield(data_dir, "train")
    return short.sample(work, 20_000) + long.sample(work, 20_000)


DATASETS = {"WikiQA": wikiqa, "Cranfield": cranfield, "TrecQA": trecqa}
