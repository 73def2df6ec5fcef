"""Records are compared column by column, and score the same through every interface."""

import math

import hypothesis
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import strategies

import kmatch
from kmatch.formats import records
from kmatch.signals.blend import stored_signals
from kmatch.signals.columns import COLUMN_SIGNALS, spell_cells
from kmatch.signals.evidence import SIGNALS
from kmatch.signals.rarities import SHAPE
from kmatch.tokenization import graph_spelling
from tests.support.pairs import pairs_of

NUMBERS = {"1999": 1999, "$1,299.50": 1299.5, "1.299,50 €": 1299.5, "12,5": 12.5, "1.250": 1.25}
CELLS = strategies.sampled_from([*NUMBERS, "", " ", "a|b", "Lamp SR-12", "花呗\u3000", "1 2x", "|"])


def by_column(a, b):
    signals = stored_signals(pairs_of([(a, b)]), np.ones(SHAPE, np.float32), 2)[0, len(SIGNALS) :]
    return [dict(zip(COLUMN_SIGNALS, each, strict=True)) for each in signals.reshape(2, -1)]


@pytest.mark.parametrize(("cell", "number"), NUMBERS.items())
def test_numbers_are_compared_as_numbers_and_each_column_alone(cell, number):
    title, price = by_column(f"red lamp | {cell}", "lamp red | 1500")
    gap = min(abs(math.log((1 + number) / 1501)), 2)
    assert price["gap between the amounts"] == pytest.approx(gap, abs=1e-5)
    assert (title["cosine of words"], title["both have an amount"]) == (1, 0)


def test_a_blank_is_missing_and_not_different():
    title, price = by_column("| 15", "lamp | 15")
    assert not any(title.values()) and price["both are filled"] == 1


@hypothesis.settings(derandomize=True, deadline=None, max_examples=25)
@hypothesis.given(strategies.lists(strategies.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=4))
def test_the_graph_joins_and_splits_records_as_python_does(rows):
    texts = list(map(records.joined, rows))
    in_graph = graph_spelling.joined(list(map(tf.constant, zip(*rows, strict=True))))
    assert [text.decode() for text in in_graph.numpy()] == texts
    for ours, theirs in zip(
        spell_cells(texts, 3), graph_spelling.spell_cells(in_graph, 3), strict=True
    ):
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.slow
def test_a_model_of_records_scores_alike_everywhere(stage, tmp_path):
    prices = np.random.default_rng(0).integers(10, 900, (200, 2))
    prices[::2, 1] = prices[::2, 0] + 1  # Only the prices, as numbers, tell the labels apart.
    frame = pd.DataFrame({"Name A": "lamp", "Price A": prices[:, 0], "Name B": "light"})
    frame = frame.assign(**{"Price B": prices[:, 1], "label": 1 - np.arange(200) % 2})
    frame.loc[::7, "Name A"] = None
    model = kmatch.train(frame[:150], test=frame[150:], matcher="lexical", run_dir=tmp_path / "run")
    assert kmatch.evaluate(model.path, split="test")["auc"] > 0.95
    expected = pd.read_json(tmp_path / "run/eval/test/predictions.jsonl", lines=True).score

    new, export = (
        frame[150:].drop(columns="label"),
        kmatch.load(kmatch.export(model.path, tmp_path / "e")),
    )
    new.to_csv(tmp_path / "new.csv", index=False)
    stage(
        "predict",
        model=export.path,
        input_file=tmp_path / "new.csv",
        output_file=tmp_path / "o.csv",
    )
    inputs = {
        n.lower().replace(" ", "_"): tf.constant(list(map(str, c)))
        for n, c in new.fillna("").items()
    }
    for scores in (
        model.score(new),
        export.score([(row[:2], row[2:]) for row in new.values.tolist()]),
        export.runtime.signatures["records"](**inputs)["score"],
        pd.read_csv(tmp_path / "o.csv").score,
    ):
        np.testing.assert_allclose(scores, expected, atol=1e-4)
