"""The short and long texts on which `benchmarks.backbones` times kmatch and its peer alike."""

import gzip
import json
import random
import resource
from collections.abc import Callable
from pathlib import Path

from benchmarks import workloads

Work = Callable[[workloads.Pairs, int], float]  # It maps pairs and a batch size to pairs a second.
_WORDS_PER_TOKEN = 0.8
# These are the number of pairs and the batch size, for short texts and for long ones.
SIZES = {
    "score": {"short": (256, 32), "long": (8, 8)},
    "train": {"short": (96, 16), "long": (8, 2)},
}


def reads_pairs(name: str) -> bool:
    return name.startswith("cross-encoder/")


def pairs_of(texts: str, count: int, max_length: int, data_dir: Path) -> workloads.Pairs:
    """Returns WikiQA's pairs or, as long ones, its questions with runs of Cranfield's abstracts.

    No text is repeated, so a bi-encoder saves nothing by embedding each one once.
    """
    pairs = random.Random(0).sample(
        list(dict(workloads.dev_pairs(data_dir / "wikiqa")).items()), count
    )
    if texts == "short":
        return pairs
    with gzip.open(data_dir / "cranfield/corpus.jsonl.gz", "rt", encoding="utf-8") as lines:
        words = [word for line in lines for word in json.loads(line)["text"].split()]
    size = int(max_length * _WORDS_PER_TOKEN)
    return [(a, " ".join(words[n * size : (n + 1) * size])) for n, (a, _) in enumerate(pairs)]


def scoring_speed(score: workloads.Score, pairs: workloads.Pairs) -> float:
    score(pairs[:2])
    return len(pairs) / workloads.seconds(score, pairs)


def report(
    kinds: dict[str, Callable[[str, int], Work]], work: str, name: str, length: str, data_dir: str
) -> None:
    """Prints, for each length of text, the pairs a second and the peak memory so far in GB."""
    speed, results = kinds[work](name, int(length)), {}
    for texts, (count, batch_size) in SIZES[work].items():
        pairs_a_second = speed(pairs_of(texts, count, int(length), Path(data_dir)), batch_size)
        results[texts] = pairs_a_second, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(json.dumps(results))
