"""These fixtures provide texts to search, loaded models and small input files."""

import csv
import functools
import json

import pytest

import kmatch
from tests.support.inputs import SAMPLE


@pytest.fixture(scope="session")
def sample():
    """The sample's distinct questions and answers that the tiny runs were made of."""
    with SAMPLE.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:200]
    return [list(dict.fromkeys(row[side] for row in rows)) for side in ("question", "answer")]


@pytest.fixture(scope="session")
def loaded():
    """`kmatch.load`, once a model."""
    return functools.cache(kmatch.load)


@pytest.fixture
def table(tmp_path):
    """Writes a CSV file of the given columns."""

    def write(name, **columns):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def records():
    return lambda path: list(map(json.loads, path.read_text("utf-8").splitlines()))
