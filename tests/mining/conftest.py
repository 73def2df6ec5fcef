"""These fixtures make up matching pairs and run the mine stage on them."""

import json
import random

import pytest


@pytest.fixture
def write(tmp_path):
    """`write("faq", pairs)` gives the path of a JSON Lines file."""

    def write_rows(name, rows, columns=("question", "answer")):
        path = tmp_path / f"{name}.jsonl"
        lines = [json.dumps(dict(zip(columns, row, strict=True))) for row in rows]
        path.write_text("\n".join(lines))
        return path

    return write_rows


@pytest.fixture
def mine(stage, write, tmp_path):
    """Gives each split's `(text_a, text_b, label, group)` rows, and what the stage printed."""

    def run(pairs, **flags):
        folder = tmp_path / "mined"
        flags = {"input_file": write("faq", pairs), "output_dir": folder, **flags}
        printed = stage("mine", "--overwrite", **flags)
        return {
            path.stem: [tuple(json.loads(line).values()) for line in path.read_bytes().splitlines()]
            for path in folder.iterdir()
        }, printed

    return run


@pytest.fixture
def made_up():
    """Gives pairs of random words, none of which is a near-copy of another."""

    def pairs(count, seed=0):
        generator = random.Random(seed)
        vocabulary = [f"w{n}" for n in range(60)]

        def text(size):
            return " ".join(generator.sample(vocabulary, size))

        return [(text(6), text(generator.randint(8, 20))) for _ in range(count)]

    return pairs
