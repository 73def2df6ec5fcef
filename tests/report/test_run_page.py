"""The report of one run shows what the run's own files hold."""

import collections
import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from kmatch.storage.run import Run

MARKUP = '<b onclick="x()">$\\frac{$ &amp; </td>'
LABELS = [MARKUP, "是", "نعم"]
TEXTS = [f"{MARKUP} 花园", "שלום \u202eworld", "long " * 200, "?!", "a plain question"]
MAPS = "Which words the model links"


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


@pytest.fixture(scope="module")
def odd_run(stage, tmp_path_factory):
    """Untrained, with two pairs on dev, and markup wherever a user can write."""
    folder = tmp_path_factory.mktemp("odd")
    train = [(a, b, LABELS[n % 3]) for n, a in enumerate(TEXTS) for b in TEXTS]
    dev = [(TEXTS[0], TEXTS[2], label) for label in LABELS[:2]]
    for name, rows in {"<b>train": train, "dev": dev}.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("<b>first", "second", "label"), *rows])
    flags = {"text_a_column": 1, "text_b_column": 2, "label_column": 3, "positive_label": MARKUP}
    flags |= {"train_file": folder / "<b>train.csv", "dev_file": folder / "dev.csv"}
    flags |= {"matcher": "decatt", "embeddings": "random", "hidden_dim": 4, "max_steps": 0}
    stage("train", **flags, run_dir=folder / "<b>run $x$")
    return folder / "<b>run $x$"


@pytest.fixture
def copy(trained, tmp_path):
    return Run(shutil.copytree(trained("sbert", task="regression"), tmp_path / "run"))


@pytest.mark.slow
def test_classification(report, trained):
    run = Run(trained("re2", "jsd", "classification"))
    page, predictions = report(run.root), read_rows(run.evaluations / "dev/predictions.jsonl")

    counts = collections.Counter((row["label"], row["predicted_label"]) for row in predictions)
    (_, *classes), *rows = page.tables("confusion")[0].rows
    assert classes == ["contradiction", "entailment", "neutral"]
    assert rows == [[true, *(str(counts[true, guess]) for guess in classes)] for true in classes]
    shown = dict(zip(*page.section("Results").tables("figures")[0].rows[:2], strict=True))
    assert shown["accuracy"] == f"{sum(counts[c, c] for c in classes) / len(predictions):.4f}"

    mistakes = read_rows(run.evaluations / "dev/mistakes.jsonl")[:10]
    _, *rows = page.section("The worst mistakes on dev").rows
    assert [row[:2] for row in rows] == [[str(row["line"]), row["text_a"]] for row in mistakes]

    first, last = json.loads(run.history.read_text())["points"]
    energies = [f"{point['separation']['energy']:.4f}" for point in (first, last)]
    assert page.section("Distance between the two sides").rows[1][0] == " → ".join(energies)
    assert page.section("Distance between the two sides").rows[1][-1] == str(last["step"])
    assert len(page.section("Learning curves").plots) == 3
    before, after = page.section("The two sides' features").plots
    assert before != after

    maps = page.section(MAPS)
    assert maps.rows[1][2] == max(predictions, key=lambda row: row["score"])["text_b"]
    assert len(maps.tables("heat")) == 3
    for heat_map in maps.tables("heat"):
        (_, *columns), *_ = heat_map.rows
        values = [float(cell.attributes["title"]) for cell in heat_map.all("td")]
        sums = np.reshape(values, (-1, len(columns))).sum(axis=1)
        assert len(columns) == 30 or np.allclose(sums, 1, atol=0.005 * len(columns))


def test_ranking(report, trained):
    folder = trained()
    page, predictions = report(folder), read_rows(folder / "eval/dev/predictions.jsonl")
    _, worst, *_ = page.section("The worst mistakes on dev").rows
    right = [row for row in predictions if row["text_a"] == worst[1] and row["label"]]
    assert worst[-1] == max(right, key=lambda row: row["score"])["text_b"]
    assert "queries" in page.section("Results").rows[1][-1]
    [plot] = page.section("Results").plots
    assert "recall" in plot


@pytest.mark.slow
def test_two_classes_and_similarities(report, trained):
    page = report(trained("ri_match", task="binary"))
    assert page.tables("confusion")[0].rows[0][1:] == ["no", "yes"]
    assert "share of yes pairs" in page.section("Results").text
    titles = [heading.text.split(" (")[0] for heading in page.section(MAPS).all("h4")]
    assert titles[:2] == ["Cosine of word vectors", "Cosine of words in context"]
    tokens = page.tables("heat")[0]
    (_, *columns), *rows = tokens.rows
    cosines = iter(cell.attributes["title"] for cell in tokens.all("td"))
    for a, b in ((row[0], column) for row in rows for column in columns):
        assert (next(cosines) == "1.00") == (a == b)


def test_regression_with_no_alignment(report, trained):
    folder = trained("sbert", task="regression")
    page = report(folder)
    [plot] = page.section("Results").plots
    assert "label" in plot
    assert "sbert has no" in page.section(MAPS).text
    assert str(folder.parents[1]) not in page.text  # Where the data and the backbone lie.


def test_users_text_stays_text(report, odd_run):
    page = report(odd_run)
    assert page.all("h1")[0].text == "<b>run $x$"
    assert sorted(page.tables("confusion")[0].rows[0][1:]) == sorted(LABELS)
    assert page.section("The worst mistakes on dev").rows[1][1] == TEXTS[0]
    assert "<b>first" in page.text
    assert "<b>train.csv" in page.text
    assert "花" in [row[0] for row in page.tables("heat")[0].rows]
    assert not any("frac" in plot for plot in page.plots)

    assert "No training step" in page.section("Learning curves").text
    assert "needs 5 pairs" in page.section("The two sides' features").text
    assert "× 30 of the" in page.section(MAPS).text


def test_a_run_with_no_history(report, copy):
    for path in (copy.history, copy.first_features, copy.best_features):
        path.unlink()
    page = report(copy.root)
    assert "No history" in page.section("Learning curves").text
    assert "No features" in page.text
    assert len(page.plots) == 1


def test_an_unfinished_run_shows_no_stale_results(report, copy):
    (copy.training / "summary.json").unlink()
    copy.first_features.unlink()
    np.save(copy.best_features, np.zeros((2, 9, 4)))
    page = report(copy.root)
    assert "Training has not finished" in page.text
    assert "all the same" in page.text
    assert "spearman on dev" in page.text
    assert "Results" not in page.text


@pytest.mark.slow
def test_the_page_of_a_large_run_stays_small(stage, copy):
    random = np.random.default_rng(0)
    copy.first_features.unlink()
    copy.best_features.unlink()
    points = [
        {"step": step, "train_loss": x, "dev": {"spearman": x}, "separation": {"energy": x}}
        for step, x in enumerate(random.random(20_000))
    ]
    copy.history.write_text(json.dumps({"points": points}))
    rows = [{"label": x, "score": y} for x, y in random.random((20_000, 2))]
    mistake = {"line": 1, "text_a": "a" * 20_000, "text_b": "b" * 20_000, **rows[0]}
    for name, lines in {"predictions": rows, "mistakes": [mistake] * 100}.items():
        (copy.evaluations / f"dev/{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert str(copy.root / "report.html") in stage("report", run_dir=copy.root)
    assert (copy.root / "report.html").stat().st_size < 300_000
    assert "never defined" in (copy.root / "report.html").read_text("utf-8")  # The loss on dev.


@pytest.mark.parametrize("name", ["eval/dev/predictions.jsonl", "train/history.json"])
def test_a_damaged_file_is_named(stage, copy, name):
    (copy.root / name).write_text('{"score": ')
    with pytest.raises(SystemExit, match=f"{name} is damaged"):
        stage("report", run_dir=copy.root)
    assert not (copy.root / "report.html").exists()


@pytest.mark.slow
def test_stored_figures_that_mislead_are_marked_or_left_out(report, copy):
    path = copy.evaluations / "dev/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"precision": "mixed_bfloat16"}))
    assert "scored in mixed_bfloat16" in report(copy.root).section("Results").text

    labels = copy.data / "dev/labels.npy"
    np.save(labels, np.ones_like(np.load(labels)))
    page = report(copy.root)
    assert "There are no figures for dev" in page.text
    assert "Results" not in [heading.text for heading in page.all("h2")]


def test_mistakes_in_flags(stage, copy, tmp_path):
    (tmp_path / "folder.html").mkdir()
    for flags, message in [
        ({"run_dir": ""}, "--run_dir is required"),
        ({"run_dir": tmp_path / "absent"}, "is not a folder"),
        ({"run_dir": tmp_path / "folder.html"}, "holds no finished run"),
        ({"output_file": tmp_path / "pairs.csv"}, "must end in .html"),
        ({"output_file": tmp_path / "folder.html"}, "is a folder"),
        ({"baseline": "re2"}, "only to a sweep"),
    ]:
        with pytest.raises(SystemExit, match=message):
            stage("report", **{"run_dir": copy.root, **flags})
    copy.best_checkpoint.unlink()
    with pytest.raises(SystemExit, match="holds no trained model"):
        stage("report", run_dir=copy.root)


def test_flags_are_checked_before_any_slow_import():
    code = "import stages.report, sys; assert not {'tensorflow', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
