"""Clusters a CSV file's rows with sentence-transformers' `paraphrase_mining`, at a cosine of 0.9.

python -m benchmarks.peers.paraphrase_mining INPUT_CSV OUTPUT_CSV
"""

import csv
import sys
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet
from sentence_transformers import SentenceTransformer, util

from benchmarks import workloads


def main() -> None:
    with Path(sys.argv[1]).open(encoding="utf-8", newline="") as file:
        texts = [", ".join(filter(None, row)) for row in csv.reader(file)][1:]
    clusters = DisjointSet(range(len(texts)))
    for score, a, b in util.paraphrase_mining(
        SentenceTransformer(workloads.ENCODER), texts, top_k=20
    ):
        if score >= workloads.DUPLICATE_THRESHOLD:
            clusters.merge(a, b)
    workloads.write_csv(Path(sys.argv[2]), ["cluster"], [[clusters[n]] for n in range(len(texts))])


if __name__ == "__main__":
    main()
