"""Makes the three datasets whose two sides differ, out of public ones."""

import collections
import gzip
import json
from collections.abc import Callable
from pathlib import Path

from benchmarks.choice import cells
from benchmarks.workloads import write_csv
from kmatch.indexes.bm25 import BM25Index

Splits = dict[str, list[cells.Row]]
SPLITS = ("train", "dev", "test")
FEW_LABELS = 300
CRANFIELD_DEPTH = 30


def _english_against_german(data_dir: Path) -> Splits:
    """Pairs each first sentence of STS-B with the translation of its second."""
    splits = {}
    for split in SPLITS:
        # Both samples are shuffled alike, so their rows still correspond.
        english, german = (cells.sample(data_dir, n, split, None) for n in ("stsb", "stsb-de"))
        splits[split] = [(en[0], de[1], en[2]) for en, de in zip(english, german, strict=True)]
    return splits


def _cranfield(data_dir: Path) -> Splits:
    """Gives each query its relevant documents and BM25's best. A fourth of train becomes dev."""
    folder = data_dir / "cranfield"
    with gzip.open(folder / "corpus.jsonl.gz", "rt", encoding="utf-8") as file:
        documents = {row["_id"]: row["text"] for row in map(json.loads, file) if row["text"]}
    lines = (folder / "queries.jsonl").read_text("utf-8").splitlines()
    queries = {row["_id"]: row["text"] for row in map(json.loads, lines)}
    ids, index = list(documents), BM25Index(list(documents.values()))
    splits: Splits = {split: [] for split in SPLITS}
    for split in ("train", "test"):
        relevant = collections.defaultdict(set)
        for line in (folder / f"qrels/{split}.tsv").read_text("utf-8").splitlines()[1:]:
            query, document, grade = line.split("\t")
            if int(grade) > 0 and document in documents:
                relevant[query].add(document)
        found = index.matches([queries[query] for query in relevant], CRANFIELD_DEPTH)
        for number, (query, (places, _)) in enumerate(zip(relevant, found, strict=True)):
            splits["dev" if split == "train" and number % 4 == 0 else split] += [
                (queries[query], documents[each], str(int(each in relevant[query])))
                for each in sorted(relevant[query] | {ids[place] for place in places})
            ]
    return splits


def _few_labels(data_dir: Path) -> Splits:
    """Keeps the labels of a few of WikiQA's questions, and the others' pairs without them."""
    splits = {split: cells.sample(data_dir, "wikiqa", split, None) for split in SPLITS}
    few = cells.sample(data_dir, "wikiqa", "train", FEW_LABELS)
    return splits | {"train": few, "unlabelled": splits["train"][len(few) :]}


_MADE: dict[str, tuple[Callable[[Path], Splits], str]] = {
    "stsb-en-de": (_english_against_german, "regression"),
    "cranfield": (_cranfield, "ranking"),
    "wikiqa-300": (_few_labels, "ranking"),
}


def data_flags(name: str, data_dir: Path, folder: Path) -> dict[str, str]:
    """Returns the flags that name a dataset. One that has to be made is written to `folder`."""
    if name not in _MADE:
        return {"dataset": name, "data_dir": str(data_dir / name)}
    make, task = _MADE[name]
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in make(data_dir).items():
        header = ["text_a", "text_b", "label"][: 3 if split in SPLITS else 2]
        write_csv(folder / f"{split}.csv", header, [row[: len(header)] for row in rows])
    return {"task": task, **{f"{split}_file": str(folder / f"{split}.csv") for split in SPLITS}}
