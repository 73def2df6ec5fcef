"""Linking gives the best assignment, and the sheet that it writes trains a model."""

import itertools

import numpy as np
import pandas as pd
import pytest

import kmatch
from kmatch.linkage.label_sheet import worth_labelling
from kmatch.linkage.results import ScoredPairs

pytestmark = pytest.mark.usefixtures("spelling_only")

KINDS = list(
    itertools.product(["Arvo", "Belka", "Corin", "Duma"], ["drill", "kettle", "lamp"], "123")
)
OURS = [[f"{make} {thing} {make[0]}{thing[0]}-{n}00", make, f"{n}9.90"] for make, thing, n in KINDS]
THEIRS = [
    [f"{thing} {make[0]}{thing[0]}{n}00 by {make}", make, f"{n}8"] for make, thing, n in KINDS
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("many_to_one", [False, True])
def test_the_links_have_the_largest_gain_that_brute_force_finds(
    trained, loaded, sample, seed, many_to_one
):
    random, model = np.random.default_rng(seed), loaded(trained())
    a, b = (
        random.choice(texts[:4], size).tolist() for texts, size in zip(sample, (5, 4), strict=True)
    )
    scores = model.score(itertools.product(a, b)).reshape(5, 4)
    threshold = float(np.median(scores)) - 1e-4
    gains = np.pad(scores - threshold, [(0, 0), (0, 1)])  # The last column is no match.
    choices = np.array(list(itertools.product(range(5), repeat=5)))
    is_allowed = [many_to_one or np.bincount(each, minlength=5)[:4].max() < 2 for each in choices]
    best = gains[np.arange(5), choices[is_allowed]].sum(axis=1).max()

    links = kmatch.link(a, b, model, threshold=threshold, many_to_one=many_to_one)
    assert gains[np.arange(5), links.candidate_rows].sum() == pytest.approx(best, abs=1e-4)
    matched = links.candidate_rows[links.candidate_rows >= 0]
    assert many_to_one or len(set(matched)) == len(matched)


def test_the_stage_writes_each_row_with_its_match_or_none(stage, write, records, tmp_path):
    ours = write(
        [["id", "title", "make"], [1, *OURS[0][:2]], [2, "", ""], [3, "Garden hose", "Eko"]]
    )
    theirs = write([["brand", "id", "product"], *([m, 9, t] for t, m, _ in THEIRS[2::-1])], "b.csv")
    files = {"input_file": ours, "candidates_file": theirs, "output_file": tmp_path / "o.jsonl"}
    columns = ["--text_column=title,make", "--candidate_column=product", "--candidate_column=brand"]
    for flags in (columns, []):
        assert "a match for 1 of 3 rows" in stage("link", *flags, **files)
        rows = records(tmp_path / "o.jsonl")
        assert [(row["id"], row["candidate_row"]) for row in rows] == [
            ("1", 2),
            ("2", None),
            ("3", None),
        ]
        assert (rows[0]["candidate_id"], rows[0]["product"]) == ("9", THEIRS[0][0])


def test_copies_each_get_a_copy_of_their_match():
    links = kmatch.link(["Arvo drill"] * 70, ["Duma lamp", *["ARVO drill"] * 60])
    assert sorted(links.candidate_rows) == [-1] * 10 + list(range(1, 61))


@pytest.mark.parametrize(("matches", "others"), [(300, 5000), (3, 500), (500, 3), (2, 2)])
def test_the_pairs_to_label_are_balanced_and_near_the_boundary(matches, others):
    scores = np.linspace(1, 0, matches + others)
    scored = ScoredPairs(np.zeros((len(scores), 2)), scores, np.arange(len(scores)) < matches)
    chosen = worth_labelling(scored, 100, seed=0)
    assert len(set(chosen)) == len(chosen) == min(100, len(scores))
    assert (chosen < matches).sum() == min(matches, max(50, 100 - others))
    assert np.median(abs(chosen - matches)) <= len(scores) / 3


@pytest.mark.parametrize(
    "theirs", ["title make price", pytest.param("item brand price", marks=pytest.mark.slow)]
)
def test_a_labelled_sheet_trains_a_model_that_links(stage, write, tmp_path, theirs):
    names = ["title", "make", "price"]
    files = {
        "input_file": write([names, *OURS]),
        "candidates_file": write([theirs.split(), *THEIRS], "b.csv"),
    }
    files["output_file"], sheet = tmp_path / "o.csv", tmp_path / "sheet.csv"
    stage("link", **files, label_file=sheet, label_count=70)
    pairs = pd.read_csv(sheet)
    assert pairs.label.isna().all() and len(pairs) == 70
    row_of = {row[0]: at for table in (OURS, THEIRS) for at, row in enumerate(table)}
    a, b = (
        pairs.filter(like=f"_{side}").iloc[:, 0].str.split(" \\|").str[0].map(row_of)
        for side in "ab"
    )
    pairs["label"] = (a == b).astype(int)
    pairs.loc[0, "label"] ^= 1
    pairs.to_csv(sheet, index=False)
    with pytest.raises(SystemExit, match="may hold labels"):
        stage("link", **files, label_file=sheet)

    stage("train", train_file=sheet, matcher="lexical", run_dir=tmp_path / "run")
    stage("link", **files, model=tmp_path / "run")
    assert pd.read_csv(tmp_path / "o.csv").candidate_row.tolist() == list(range(len(OURS)))
    stage("evaluate", run_dir=tmp_path / "run", suspects_file=tmp_path / "wrong.csv")
    assert pd.read_csv(tmp_path / "wrong.csv").line[0] == 2


def test_the_threshold_is_higher_where_few_rows_have_a_match():
    ours, theirs = ([title for title, *_ in table] for table in (OURS, THEIRS))
    whole = kmatch.link(ours, theirs)
    partly = kmatch.link(ours[:21], theirs[18:])
    assert (whole.threshold, partly.threshold) == (0.3, 0.5)
    assert whole.candidate_rows.tolist() == list(range(len(ours)))
    assert partly.candidate_rows.tolist() == [-1] * 18 + [0, 1, 2]
