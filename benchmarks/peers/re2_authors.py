"""Prints the pairs a second of RE2 in its authors' PyTorch code, with their WikiQA settings.

python -m benchmarks.peers.re2_authors --clone=DIR --data_dir=WIKIQA --work=train|bulk

DIR is your own clone of alibaba-edu/simple-effective-text-matching-pytorch.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workloads


def build(clone: Path, data_dir: Path) -> tuple[Any, Any]:
    """Returns their text processor and their model, with a frozen random embedding table."""
    sys.path.insert(0, str(clone))
    from src.interface import Interface
    from src.model import Model
    from src.utils import params

    # Their code makes and deletes folders below the working one, so it gets a temporary one.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        rows = workloads.wikiqa_rows(data_dir, "train")
        Path("train.txt").write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
        parents = [f"{clone}/configs/default", f"{clone}/configs/data/wikiqa"]
        config = {"name": "speed", "__parents__": parents, "data_dir": scratch}
        Path("config.json5").write_text(json.dumps(config), "utf-8")
        [(settings, _)] = params.parse("config.json5")
        settings.pretrained_embeddings = None  # The vectors' values do not affect the time.
        interface = Interface(settings, log=lambda _: None)
    model = Model(settings)
    shape = (settings.num_vocab, settings.embedding_dim)
    model.set_embeddings(np.random.default_rng(0).normal(0, 0.4, shape).astype("float32"))
    return interface, model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clone", type=Path, required=True)
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--work", choices=["train", "bulk"], required=True)
    parser.add_argument("--pairs", type=int, default=workloads.PAIRS)
    parser.add_argument("--steps", type=int, default=workloads.STEPS)
    options = parser.parse_args()
    interface, model = build(options.clone.resolve(), options.data_dir.resolve())

    def score(pairs: workloads.Pairs) -> list:
        samples = [{"text1": a, "text2": b} for a, b in pairs]
        return [model.predict(batch) for batch in interface.pre_process(samples, training=False)]

    if options.work == "bulk":
        print(workloads.bulk(score, workloads.dev_pairs(options.data_dir), options.pairs))
        return
    batch_size = model.args.batch_size
    rows = workloads.training_rows(options.data_dir, options.steps * batch_size)
    samples = [{"text1": a, "text2": b, "target": label} for a, b, label in rows]
    batches = interface.shuffle_batch(interface.pre_process(samples))
    # The warm-up is a whole pass, since a GPU is slow on each shape that it meets first.
    passes = workloads.calls_a_second(lambda: [model.update(batch) for batch in batches], 1)
    print(len(rows) * passes)


if __name__ == "__main__":
    main()
