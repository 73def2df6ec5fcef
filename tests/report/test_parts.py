"""The report escapes text, projects features and trims large confusion matrices correctly."""

import json

import hypothesis
import numpy as np
from hypothesis import strategies

from kmatch.report import markup
from kmatch.report.features import on_a_plane
from kmatch.report.quality import quality
from kmatch.tasks import Classification

PIECES = ["<", ">", "&", '"', "'", "&lt;", "</p>", "<!--", "$", "花", "\u202e", " ", "a"]


@hypothesis.settings(derandomize=True, database=None, deadline=None)
@hypothesis.given(strategies.lists(strategies.sampled_from(PIECES)).map("".join))
def test_any_text_is_read_back_as_it_was(parsed, text):
    [element] = parsed(markup.tag("p", text, title=text)).all()
    assert element.text == element.attributes["title"] == text


def test_tsne_keeps_each_side_with_its_own():
    features = np.random.default_rng(0).normal(size=(2, 20, 8))
    features[1] += 20
    points = np.concatenate(on_a_plane(features))
    nearest = np.linalg.norm(points[:, None] - points, axis=-1).argsort()[:, 1]
    assert (nearest // 20 == np.arange(40) // 20).all()


def test_of_many_classes_the_most_mistaken_are_shown(parsed, tmp_path):
    classes = tuple(f"c{n}" for n in range(300))
    counts = 50 * np.eye(300, dtype=int)
    counts[range(200, 205), range(290, 295)] = 3
    metrics = {"pairs": 15_015, "classes": classes, "confusion_matrix": counts.tolist()}
    (tmp_path / "metrics.json").write_text(json.dumps(metrics))
    (tmp_path / "manifest.json").write_text('{"format_version": 2, "precision": "float32"}')
    [table] = parsed(quality([tmp_path], Classification(classes))).tables("confusion")
    assert table.rows[0][1:] == [*classes[200:205], *classes[290:295]]
    assert table.rows[1] == ["c200", "50", *"0000", "3", *"0000"]
