"""The report of a sweep compares its cells, which are copies of a run with made-up results."""

import json
import shutil

import pytest

from kmatch.storage.sweeps import run_of

WINNER = "<b>wins $x$"


@pytest.fixture
def sweep(trained, tmp_path):
    """`sweep({cell: [sign, ...]})`: for each seed, whether scores follow labels or oppose them."""

    def edit(path, change):
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content))

    def write(cell, seed, sign):
        run = run_of(tmp_path, cell, seed)
        shutil.copytree(trained("sbert", task="regression"), run.root)
        edit(run.training / "manifest.json", lambda each: each["settings"].update(seed=seed))
        edit(run.history, lambda each: each["points"][0]["separation"].update(energy=seed / 2))
        run.first_features.unlink()
        run.best_features.unlink()
        path = run.evaluations / "dev/predictions.jsonl"
        rows = map(json.loads, path.read_text("utf-8").splitlines())
        path.write_text("\n".join(json.dumps({**r, "score": sign * r["label"]}) for r in rows))

    def make(cells):
        for cell, signs in cells.items():
            for seed, sign in enumerate(signs):
                write(cell, seed, sign)
        return tmp_path

    return make


def test_cells_are_compared_and_the_winner_is_shown(report, sweep):
    page = report(sweep({"plain": [-1, -1], WINNER: [1, 1], "lucky": [1]}), baseline="plain")
    assert [row[:3] for row in page.tables("cells")[0].rows[1:]] == [
        ["plain", "2", "-1.0000"],
        [WINNER, "2", "1.0000"],
        ["lucky", "1", "1.0000"],
    ]
    assert page.all("h1")[1].text == f"The cell that won on dev: {WINNER}"
    assert page.section("The worst mistakes on dev").rows

    distances = page.section("Distance between the two sides by cell")
    starts = {row[0]: row[1].split()[0] for row in distances.rows[1:]}
    assert starts == {"plain": "0.2500", WINNER: "0.2500", "lucky": "0.0000"}
    keys = distances.all("div", **{"class": "legend"})[0].children
    assert [key.text[2:] for key in keys] == ["plain", WINNER, "lucky"]
    for key in keys:
        colour = key.children[0].attributes["style"].removeprefix("color:")
        assert all(colour in plot for plot in distances.plots)


def test_many_cells_with_no_winner(report, sweep):
    page = report(sweep({f"cell-{n}": [0] for n in range(9)}))
    assert len(page.tables("cells")[0].rows) == 10
    assert "the baseline and the 7 best" in page.text
    assert "No cell won" in page.text


def test_an_unknown_baseline(stage, sweep):
    with pytest.raises(SystemExit, match="--baseline must be one of plain"):
        stage("report", run_dir=sweep({"plain": [1]}), baseline="other")
