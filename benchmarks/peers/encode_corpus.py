"""Embeds a corpus with sentence-transformers in float32, and prints the passages a second.

python -m benchmarks.peers.encode_corpus MODEL CORPUS_JSONL
"""

import json
import sys
import time
from pathlib import Path

from sentence_transformers import SentenceTransformer


def main() -> None:
    texts = [json.loads(line)["text"] for line in Path(sys.argv[2]).read_text("utf-8").splitlines()]
    model = SentenceTransformer(sys.argv[1], device="cpu", model_kwargs={"dtype": "float32"})
    model.encode(texts[:64])
    start = time.perf_counter()
    model.encode(texts)
    print(len(texts) / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
