"""Deduplication finds the pairs and clusters that brute force finds."""

import dataclasses
import itertools

import numpy as np
import pytest

import kmatch
from kmatch.linkage.clusters import cluster
from kmatch.linkage.file_deduper import FileDeduper
from kmatch.linkage.results import Duplicates, ScoredPairs
from kmatch.settings.stages import DedupeSettings
from kmatch.storage.results import read_rows
from kmatch.tables.writing import write_table
from tests.support.refusals import refused


def by_text(found, texts):
    """The result with no trace of row order."""
    pairs = sorted((*sorted([texts[a], texts[b]]), score or 0) for a, b, score in found.pairs())
    return pairs, sorted(zip(texts, found.clusters.tolist(), strict=True))


def both_ways(model, texts):
    scores = model.score(itertools.product(texts, texts)).reshape(len(texts), -1)
    return np.minimum(scores, scores.T)


def between_scores(scores, share):
    ordered = np.sort(scores[np.triu_indices(len(scores), 1)])
    near = ordered[int(len(ordered) * share) :][:20]
    return float(near[np.diff(near).argmax() :][:2].mean())


def test_pairs_are_those_that_pass_both_ways_round(trained, loaded, sample):
    model, texts = loaded(trained()), sample[0][:25]
    scores = both_ways(model, texts)
    threshold = between_scores(scores, 0.8)
    pairs = list(kmatch.dedupe(model, texts, threshold=threshold).pairs())
    expected = np.argwhere(np.triu(scores >= threshold, 1))
    assert sorted([a, b] for a, b, _ in pairs) == expected.tolist()
    in_order = np.sort(scores[*expected.T])[::-1]
    np.testing.assert_allclose([pair.score for pair in pairs], in_order, atol=1e-4)


@pytest.mark.parametrize("share", [0, 0.98])
def test_a_pretrained_encoder_pairs_near_neighbours(
    loaded, tiny_backbone, sample, share, monkeypatch
):
    monkeypatch.setattr("kmatch.linkage.unlabelled.conflicts.Conflicts.between", lambda *_: "")
    model, texts = loaded(tiny_backbone), sample[0]
    vectors = model.embed(texts)
    cosines = vectors @ vectors.T / np.outer(*[np.linalg.norm(vectors, axis=1)] * 2)
    threshold = between_scores(cosines, share)
    near = np.zeros_like(cosines, bool)
    np.put_along_axis(near, np.argsort(-cosines)[:, 1:4], True, axis=1)
    found = kmatch.dedupe(model, texts, threshold=threshold, shortlist_size=3)
    expected = np.argwhere(np.triu((near | near.T) & (cosines >= threshold), 1))
    assert sorted([a, b] for a, b, _ in found.pairs()) == expected.tolist() != []


@pytest.mark.parametrize("encodes", [False, True])
def test_row_order_does_not_matter(trained, loaded, tiny_backbone, sample, monkeypatch, encodes):
    monkeypatch.setattr("kmatch.indexes.vectors.MOST_EXACT_VECTORS", 10)
    model, texts = loaded(tiny_backbone if encodes else trained()), sample[0] + sample[0][:5]
    settings = {"shortlist_size": 4, "threshold": between_scores(both_ways(model, texts), 0.5)}
    shuffled = np.random.default_rng(0).permutation(texts).tolist()
    first, second = (by_text(kmatch.dedupe(model, t, **settings), t) for t in (texts, shuffled))
    assert first == second
    assert len(first[0]) > 20


def test_the_stage_numbers_every_row_and_pairs_each_copy_with_the_first(
    stage, trained, table, records, tmp_path
):
    texts = ["How do I pay?", "", "Where is it?", " How do I pay? ", "", "How do I pay?"]
    file = table("posts.csv", id=range(6), text=texts, cluster=list("abcdef"))
    stage(
        "dedupe", model=trained(), input_file=file, output_file=tmp_path / "o.jsonl", threshold=99
    )
    rows, pairs = records(tmp_path / "o.jsonl"), records(tmp_path / "o.pairs.jsonl")
    assert [(row["text"], row["cluster"]) for row in rows] == list(
        zip(texts, "abcdef", strict=True)
    )
    assert [row["kmatch_cluster"] for row in rows] == [0, 2, 1, 0, 3, 0]
    assert [row["cluster_size"] for row in rows] == [3, 1, 1, 3, 1, 3]
    assert [(p["row_a"], p["row_b"], p["score"]) for p in pairs] == [
        (a, b, None) for a, b in [(0, 3), (0, 5)]
    ]


@pytest.mark.slow
def test_copies_give_pairs_in_proportion_to_their_number(loaded, tiny_backbone):
    texts = ["No comment"] * 7000 + ["No comments"] * 7000
    found = kmatch.dedupe(loaded(tiny_backbone), texts, threshold=-1)
    assert len(list(found.pairs())) == found.pair_count == len(texts) - 1
    assert not found.clusters.any()


def test_more_case_variants_than_a_shortlist_holds_are_one_cluster(loaded, tiny_backbone):
    letters = itertools.product(*((letter, letter.upper()) for letter in "parcelnow"))
    texts = [f"Where is my {''.join(each)}?" for each in letters]
    found = kmatch.dedupe(loaded(tiny_backbone), [*texts, "How do I pay?"], threshold=0.9999)
    assert sorted(np.bincount(found.clusters)) == [1, 512]


def test_copies_must_read_alike_as_well_as_have_the_same_tokens(trained, loaded):
    texts = ["Rated 👍 by me", "Rated 👎 by me", "RATED 👍  by me"]
    assert list(kmatch.dedupe(loaded(trained()), texts, threshold=1e6).pairs()) == [(0, 2, None)]


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "jsonl", "json", "parquet", "xlsx"])
@pytest.mark.parametrize("clusters", [[0, 0], [0, 1]])
def test_only_an_earlier_pairs_file_is_replaced_unasked(table, tmp_path, extension, clusters):
    source = table("posts.csv", text=["How do I pay?", "Where is it?"])
    output, pairs = tmp_path / f"forum.{extension}", tmp_path / f"forum.pairs.{extension}"
    settings = DedupeSettings(model="m", input_file=str(source), output_file=str(output))
    nothing = ScoredPairs(np.empty((0, 2), int), np.empty(0), np.empty(0, bool))
    found = Duplicates(np.array(clusters), 0.9, [], nothing, np.array([[0, 1]])[any(clusters) :])
    for _ in range(2):
        FileDeduper(settings, []).write(found)

    write_table(pairs, ["text_a", "text_b"], [["Mine", "Mine too"]], lambda: [str, str])
    with refused("which dedupe did not write"):
        FileDeduper(settings, [])
    FileDeduper(dataclasses.replace(settings, pairs_file=str(pairs)), [])


def test_the_threshold_is_the_models_own(trained, loaded, tiny_backbone, monkeypatch):
    assert kmatch.dedupe(loaded(tiny_backbone), []).threshold == 0.9
    ranker = loaded(trained())
    assert kmatch.dedupe(ranker, []).threshold == ranker.threshold
    monkeypatch.setattr(ranker, "threshold", 1.25)
    assert kmatch.dedupe(ranker, []).threshold == 1.25
    monkeypatch.setattr(ranker, "threshold", None)
    assert kmatch.dedupe(ranker, []).threshold == 0


def test_a_rankers_threshold_is_the_most_accurate_on_dev(trained, loaded):
    rows = list(read_rows(trained() / "eval/dev/predictions.jsonl"))
    scores, labels = (np.array([row[key] for row in rows], float) for key in ("score", "label"))
    most_right = max(np.sum((scores >= cut) == labels) for cut in [*scores, np.inf])
    assert np.sum((scores >= loaded(trained()).threshold) == labels) == most_right


def test_texts_that_the_model_cannot_read_match_only_their_copies(loaded, tiny_backbone, sample):
    texts = ["花呗还款", "修改密码", "花呗还款", *sample[0][:5]]
    found = kmatch.dedupe(loaded(tiny_backbone), texts, threshold=0.999)
    assert list(found.pairs()) == [(0, 2, None)]


@pytest.mark.slow
def test_chinese_is_shortlisted_by_its_characters(tmp_path):
    texts = ["花呗怎么还款", "如何修改密码", "花呗还款方式", "密码修改不了", "今天天气"]
    pairs = [(a + str(n), b, int(a == b)) for a in texts for b in texts for n in range(4)]
    tiny = {"matcher": "decatt", "embeddings": "random", "hidden_dim": 4, "max_steps": 0}
    model = kmatch.train(pairs, run_dir=tmp_path, **tiny)
    found = kmatch.dedupe(model, texts, shortlist_size=1, threshold=-1e6)
    assert sorted(pair[:2] for pair in found.pairs()) == [(0, 2), (1, 3)]


def test_a_chain_stays_in_pieces_and_a_clique_whole():
    chain = [(at, at + 1) for at in range(99)]
    clique = list(itertools.combinations(range(100, 110), 2))
    numbers = cluster(111, np.array([*chain, (99, 100), *clique][::-1]))
    assert np.bincount(numbers[:100]).max() == 2
    assert np.flatnonzero(numbers == numbers[100]).tolist() == list(range(100, 110))


@pytest.mark.parametrize("seed", range(20))
def test_clusters_are_those_of_the_plain_rule(seed):
    random = np.random.default_rng(seed)
    links = random.permutation(list(itertools.combinations(range(12), 2)))[: random.integers(60)]
    linked, groups = set(map(frozenset, links.tolist())), [{item} for item in range(12)]
    for a, b in links:
        between = [{x, y} in linked for x in groups[a] for y in groups[b]]
        if groups[a] is not groups[b] and np.mean(between) > 0.5:
            joined = groups[a] | groups[b]
            groups = [joined if item in joined else group for item, group in enumerate(groups)]
    numbers = cluster(12, links)
    assert [set(np.flatnonzero(numbers == number)) for number in numbers] == groups


@pytest.mark.parametrize("seed", range(20))
def test_fixed_clusters_keep_their_numbers_and_pairs_kept_apart_never_meet(seed):
    random = np.random.default_rng(seed)
    pairs = random.permutation(list(itertools.combinations(range(10), 2)))
    fixed = np.append(random.choice([3, 7, 40], 4), [-1] * 6)
    pairs = pairs[pairs[:, 1] >= 4]
    links, apart = pairs[:-3], pairs[-3:]
    numbers = cluster(10, links, fixed, apart)
    assert numbers[:4].tolist() == fixed[:4].tolist()
    assert all(number in fixed or number > fixed.max() for number in numbers)
    assert (numbers[apart[:, 0]] != numbers[apart[:, 1]]).all()
    assert len(set(numbers)) < 9


def test_conflicts_bind_a_published_encoder_but_not_a_trained_model(trained, loaded, tiny_backbone):
    texts = ["order 12 is late", "order 13 is late"]
    published = kmatch.dedupe(loaded(tiny_backbone), texts, threshold=-1)
    assert [doubt.reason for doubt in published.doubtful] == ["numbers or codes differ"]
    assert published.clusters.tolist() == [0, 1]
    assert kmatch.dedupe(loaded(trained()), texts, threshold=-1e6).clusters.tolist() == [0, 0]
