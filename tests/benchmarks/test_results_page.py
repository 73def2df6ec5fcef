"""The results page says what the runs' files say."""

import json
import re
import shutil

import numpy as np
import pytest
from scipy import stats

from benchmarks.results import __main__ as results
from benchmarks.results import digest, page, tuning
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
        results.main([f"--{flag}={tmp_path / name}" for flag, name in files.items()])
        return re.sub(r"\n  ", " ", (tmp_path / "page.md").read_text())

    return run


def test_the_committed_page_is_what_the_committed_digest_gives():
    assert results.PAGE.read_text("utf-8") == page.render(digest.read(results.DIGEST))


def test_the_shipped_configs_have_the_settings_that_won_on_dev():
    chosen = tuning.chosen(tuning.trials(digest.read(results.DIGEST)))
    assert chosen
    for config, settings in chosen.items():
        text = (results.PAGE.parents[2] / f"configs/{config}.flags").read_text("utf-8")
        flags = dict(re.findall(r"^--(\w+)=(.*)", text, re.MULTILINE))
        assert {name: float(flags[name]) for name in flags.keys() & tuning.TUNED} == settings


def test_a_variant_is_shipped_only_if_it_gains_most_over_seeds_and_datasets():
    def cells(regularizer, values, datasets=("wikiqa", "trecqa"), **settings):
        runs = [{"seed": seed, "dev": {"map": value}} for seed, value in enumerate(values)]
        settings |= {"matcher": "re2", "regularizer": regularizer}
        return [{"sweep": d, "dataset": d, "settings": settings, "runs": runs} for d in datasets]

    tried = tuning.trials(
        [
            *cells("wd", [0.5, 0.6, 0.9]),
            *cells("wd", [0.7, 0.6], regularizer_weight=0.01),
            *cells("wd", [0.6, 0.6], regularizer_weight=0.1),
            *cells("wd", [0.9], regularizer_weight=1.0),
            *cells("wd", [0.9, 0.9], ["wikiqa"], regularizer_weight=2.0),
            *cells("wd", [0.9, 0.9], positives_only=True),
            *cells("mmd", [0.6, 0.6]),
            *cells("mmd", [0.7, 0.4], mmd_bandwidth=1.0),
        ]
    )
    assert [trial.gain for trial in tried] == pytest.approx([-0.05, 0.1, 0.05, 0.35])
    assert tuning.chosen(tried) == {"re2_wd": {"regularizer_weight": 0.01}, "re2_mmd": {}}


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
    wd = "`--matcher=re2 --regularizer=wd`"
    assert f"| {wd} | DDR-Match II | 75.31† / 76.89 | {100 * np.mean(maps):.2f} / " in text
    assert re.search(r"=10.0` \| DDR-Match IV \| 74.84 / 76.89 \| \d.*\| 0,1,2,3 \|", text)
    assert "74.84 / 76.24" not in text  # That is the published figure of a cell with no run.
    assert "were not run, including all of SICK, TrecQA, Quora, SNLI," in text.replace("\n", " ")
    assert (
        f"The regularizer helped in `re2_wd` (+{100 * (np.mean(maps) - np.mean(plain)):.1f}); "
        "it made no measurable difference in "
        "`re2_mmd,mmd_bandwidth=10.0`; it cannot be judged (one seed) in `re2_jsd`. "
        "The distance fell in `re2_wd`; it did not measurably change in `re2_mmd,"
    ) in text
    assert "of the 20,360 training pairs" in text
    assert re.search(r"`re2` \| 128 \| 2.8M, 0.0\dM \| 0.12, \d", text)


def test_the_words_cover_variants_and_leave_out_the_flags_that_all_cells_share(cell, generate):
    cell("re2,epochs=2", 9, epochs=2)
    usual = cell("re2_wd,epochs=2", 9, regularizer="wd", epochs=2)
    maps = cell("re2_wd,critic_steps=1,epochs=2", 0, regularizer="wd", critic_steps=1, epochs=2)
    loss = 100 * (np.mean(maps) - np.mean(usual))
    assert f"A variant hurt in `re2_wd,critic_steps=1` ({loss:.1f})." in generate()


def test_an_interval_stops_at_what_a_share_can_be():
    [one, *_] = (cell for cell in digest.read(results.DIGEST) if cell["dataset"] == "sick")
    assert "| 0.0 to 100.0 |" in page.render([one | {"intervals": {"accuracy": [-0.2, 1.3]}}])


def test_cells_whose_runs_are_gone_are_kept_but_a_stale_test_is_not(cell, generate, tmp_path):
    cell("re2", 9)
    cell("re2_wd", 0, regularizer="wd")
    before = generate()
    assert "The regularizer hurt in `re2_wd`" in before
    assert str(tmp_path.parent) not in (tmp_path / "cells.jsonl").read_text()

    shutil.rmtree(tmp_path / "runs/wikiqa/re2_wd")
    assert generate() == before
    summary = tmp_path / "runs/wikiqa/re2/seed-0/train/summary.json"
    edit(summary, lambda figures: figures.update(pairs_per_second=1.0))
    assert generate() == before
    cell("re2", 1, seeds=2)
    assert generate() == before
    cell("re2", 1)
    assert "The regularizer was not tested in `re2_wd`" in generate()
