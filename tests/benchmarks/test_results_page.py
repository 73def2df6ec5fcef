"""The results page says what the runs' files say."""

import json
import re
import shutil

import numpy as np
import pytest
from scipy import stats

from benchmarks.results import __main__ as results
from benchmarks.results import digest, page
from kmatch.experiments.seed_metrics import Sample
from kmatch.metrics.ranking import ranking_metrics


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture
def cell(made_up_run, tmp_path):
    """Makes a cell of a WikiQA sweep, whose test set is its dev set. Returns each seed's MAP."""

    def run(folder, seed, skill, energy, settings):
        rows = made_up_run(folder, seed, skill, **settings)
        metrics = ranking_metrics(*([row[n] for row in rows] for n in ("label", "score", "group")))
        (folder / "eval/dev/metrics.json").write_text(json.dumps(metrics))
        for part in ("data", "eval"):
            shutil.copytree(folder / part / "dev", folder / part / "test")
        edit(folder / "data/manifest.json", lambda m: m["settings"].update(dataset="wikiqa"))
        edit(folder / "data/summary.json", lambda s: s["splits"].update(test=s["splits"]["dev"]))
        noisy = energy + np.random.default_rng([seed, int(skill * 100)]).normal(0, 0.01)
        separation = {"energy": noisy, "wasserstein": 1.0}
        edit(folder / "train/history.json", lambda h: h["points"][-1].update(separation=separation))
        return metrics["map"]

    def make(name, skill, energy=0.5, seeds=4, sweep="wikiqa", **settings):
        folder = tmp_path / "runs" / sweep / name
        shutil.rmtree(folder, ignore_errors=True)
        return [run(folder / f"seed-{n}", n, skill, energy, settings) for n in range(seeds)]

    return make


@pytest.fixture
def generate(tmp_path):
    def run():
        files = {"runs": "runs", "digest": "cells.jsonl", "page": "page.md"}
        files |= {"study": "runs", "study_digest": "comparisons.jsonl"}
        results.main([f"--{flag}={tmp_path / name}" for flag, name in files.items()])
        return re.sub(r"\n  ", " ", (tmp_path / "page.md").read_text())

    return run


def test_the_committed_page_is_what_the_committed_digest_gives():
    digests = map(digest.read, (results.DIGEST, results.STUDY_DIGEST))
    assert results.PAGE.read_text("utf-8") == page.render(*digests)


def test_seeds_that_agree_by_luck_do_not_narrow_a_published_interval():
    noise = np.random.default_rng(0).normal(0, 0.3, (3, 200))
    values = 0.01 + noise - noise.mean(axis=1, keepdims=True)
    test = digest.cautious(Sample([0, 1, 2], values), Sample([0, 1, 2], 0 * values))
    assert test.p == pytest.approx(stats.ttest_1samp(values.mean(axis=0), 0).pvalue)


def test_figures_stand_beside_the_published_ones_and_the_words_follow_them(cell, generate):
    plain = cell("re2", 1)
    maps = cell("re2_wd", 9, energy=0.1, regularizer="wd")
    cell("re2_mmd,mmd_bandwidth=10.0", 1.01, regularizer="mmd", mmd_bandwidth=10.0)
    cell("re2_jsd", 0.001, energy=0.9, regularizer="jsd", seeds=1)
    cell("re2,batch_size=128", 0, seeds=1, sweep="timing", batch_size=128)
    text = generate()
    gain = 100 * (np.mean(maps) - np.mean(plain))
    assert f"| 74.96 / **{100 * np.mean(plain):.2f}** | 73.93 / " in text
    assert f"| 75.31† / **{100 * np.mean(maps):.2f}**† |" in text
    assert re.search(r"DDR-Match IV \| WikiQA, MAP \| .*=10.0` \| 74.84 / \*\*\d.*\| 4 \|", text)
    assert "Not run: SICK, TrecQA, Quora, SNLI," in text
    assert (
        f"the regularizer helped in `re2_wd` on WikiQA ({gain:+.1f}); it made no measurable "
        "difference in 1 of 3 cells; it cannot be judged (one seed) in 1 of 3 cells."
    ) in text
    assert "of the 20,360 training pairs" in text.replace("\n", " ")
    assert re.search(r"`re2` \| 128 \| 2.8M, 0.0\dM \| 0.12, \d", text)

    gain = 100 * (np.mean(maps[:3]) - np.mean(plain[:3]))  # The study plans three seeds of RE2.
    assert re.search(rf"`re2_wd` \| 3, CPU \| [\d.]+ \| \{gain:+.1f}†.*\| 0.[45]\d+ → 0.[01]", text)


def test_cells_whose_runs_are_gone_are_kept_but_a_stale_test_is_not(cell, generate, tmp_path):
    cell("re2", 9)
    cell("re2_wd", 0, regularizer="wd")
    before = generate()
    assert "the regularizer hurt in `re2_wd`" in before
    assert str(tmp_path.parent) not in (tmp_path / "cells.jsonl").read_text()

    shutil.rmtree(tmp_path / "runs/wikiqa/re2_wd")
    assert generate() == before
    summary = tmp_path / "runs/wikiqa/re2/seed-0/train/summary.json"
    edit(summary, lambda figures: figures.update(pairs_per_second=1.0))
    assert generate() == before
    cell("re2", 1, seeds=2)
    assert generate() == before
    cell("re2", 1)
    assert "the regularizer was not tested in 1 of 1 cells" in generate()


def test_strengths_are_compared_on_dev_and_the_default_on_test(cell, generate, tmp_path):
    plain = cell("decatt", 1, seeds=3, matcher="decatt")
    on_dev = cell("decatt_wd", 9, seeds=3, matcher="decatt", regularizer="wd")
    for seed in range(3):  # On test, the two cells give the same scores.
        tests = (
            tmp_path / f"runs/wikiqa/{n}/seed-{seed}/eval/test" for n in ("decatt", "decatt_wd")
        )
        shutil.copytree(*tests, dirs_exist_ok=True)
    summary, default, others = generate().split("### ")
    assert "2 of the 3 cells of `decatt` on `wikiqa` and" in " ".join(summary.split())
    assert "| +0.0 |" in default
    assert f"| {100 * (np.mean(on_dev) - np.mean(plain)):+.1f}† |" in others
