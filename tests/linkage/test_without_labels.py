"""With no model, dedupe merges what is the same and keeps apart whatever might not be."""

import itertools

import numpy as np
import pandas as pd
import pytest

import kmatch
from kmatch.linkage.unlabelled import conflicts
from kmatch.linkage.unlabelled.meanings import Meanings
from kmatch.linkage.unlabelled.sameness import Sameness
from tests.support.refusals import refused

CONFLICTS = {
    conflicts.NUMBERS: [
        ("Parcel 4471 was signed for", "Parcel 44712 was signed for"),
        ("Take 1.5 mg daily", "Take 15 mg daily"),
        ("It is -5 outside", "It is 5 outside"),
        ("Kettle KX-200B", "Kettle KX-200W"),
        ("A table for two", "A table for 3"),
        ("Closed on Monday", "Closed on Friday"),
        ("订单123已发货", "订单124已发货"),
    ],
    conflicts.NEGATION: [
        ("The card works abroad", "The card doesn't work abroad"),
        ("How do I enable backups?", "How do I disable backups?"),
        ("Turn the alarm on", "Turn the alarm off"),
        ("Die Ware ist lieferbar", "Die Ware ist nicht lieferbar"),
    ],
    conflicts.ROLES: [
        ("Flights from Oslo to Lima", "Flights from Lima to Oslo"),
        ("cat chases dog", "dog chases cat"),
    ],
    "": [
        ("Kettle KX-200B, 2.0 l", "KX 200B kettle 2 l"),
        ("USB stick 8GB", "USB stick 8 GB"),
        ("A table for two", "A table for 2"),
        ("1,200 W 51st St", "1200 West 51 Street"),
        ("The gap between tea and coffee", "The gap between coffee and tea"),
        ("In Peru, which bus is best?", "Which bus is best in Peru?"),
        ("I can't sign in", "I am unable to sign in"),
        ("Plant No. 5", "Plant 5"),
    ],
}
SHOPS = [
    ["Harbour Lights Bakery", "14 Quay Street", "555 0101"],
    ["Northwind Cycles", "902 Mill Road", "555 0177"],
    ["HARBOUR LIGHTS BAKERY LTD", "14 Quay St.", "555-0199"],
    ["Harbour Lights Bakery", "310 Quay Street", "555 0101"],
    ["Nortwind Cycles", "902 Mill Rd", ""],
    ["", "", ""],
]
COLUMNS = ["name", "address", "phone"]


@pytest.mark.parametrize(
    ("reason", "pair"), [(reason, pair) for reason, pairs in CONFLICTS.items() for pair in pairs]
)
def test_a_conflict_is_found_in_either_order(reason, pair):
    between = conflicts.Conflicts(["text"]).between
    assert between(*pair) == between(*pair[::-1]) == reason


@pytest.mark.usefixtures("spelling_only")
class TestBySpelling:
    @pytest.mark.parametrize(
        ("pair", "outcome"),
        [
            (("Bolt & Nut Co.", "BOLT AND NUT COMPANY"), "merged"),
            (("Café Müller", "Cafe Muller"), "merged"),
            (("How do I change my pasword?", "How do I change my password?"), "merged"),
            (("Maria Lopez", "Mario Lopez"), "doubtful"),
            (("Senior C++ backend developer", "Senior C# backend developer"), "doubtful"),
            (("Zeta 300 phone 128GB blue", "Zeta 300 Pro phone 128GB blue"), "doubtful"),
            (("Canvas tote 450 large red", "Canvas tote 450 large green"), "doubtful"),
            (("Volt AA batteries 12 pack", "Volt AAA batteries 12 pack"), "doubtful"),
            (("Fizz cola 330ml can", "Diet Fizz cola 330ml can"), "doubtful"),
            (("Do you ship to Austria?", "Do you ship to Australia?"), "apart"),
            (("Northwind Cycles", "Harbour Lights"), "apart"),
        ],
    )
    def test_two_texts(self, pair, outcome):
        found = kmatch.dedupe(pair)
        is_merged = found.clusters[0] == found.clusters[1]
        assert ("merged" if is_merged else "doubtful" if found.doubtful else "apart") == outcome

    @pytest.mark.parametrize("names", ["Grace Peter", "Eric Erica", "Daniel Danielle", "Mr Mrs"])
    def test_two_people_at_one_address_stay_two(self, names):
        rows = [(name, "Okafor", "77 Elm Road", "555 0142") for name in names.split()]
        assert len(kmatch.dedupe(rows).kept_rows) == 2

    def test_records_give_one_result_in_any_form_and_order(self):
        frame = pd.DataFrame(SHOPS, columns=COLUMNS).replace("", None).assign(id=range(6))
        for order in itertools.islice(itertools.permutations(range(6)), 0, None, 151):
            rows = frame.iloc[list(order)]
            for form in (rows, rows.to_dict("records")):
                clusters = kmatch.dedupe(form).clusters[np.argsort(order)]
                assert pd.factorize(clusters)[0].tolist() == [0, 1, 0, 2, 1, 3]

    def test_the_stage_writes_clusters_doubts_and_the_clean_file(self, stage, write, tmp_path):
        rows = [[7 + at, *shop, "2024-01-05"] for at, shop in enumerate(SHOPS)]
        file = write([["shop_id", *COLUMNS, "created_at"], *rows])
        outputs = {"output_file": tmp_path / "o.csv", "deduplicated_file": tmp_path / "clean.csv"}
        assert "Not used: shop_id, created_at" in stage("dedupe", input_file=file, **outputs)
        assert pd.read_csv(tmp_path / "o.csv").cluster_size.tolist() == [2, 2, 2, 1, 2, 1]
        kept = pd.read_csv(file).iloc[[0, 1, 3, 5]].reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "clean.csv"), kept)
        review = pd.read_csv(tmp_path / "o.review.csv")
        assert review[["row_a", "row_b", "reason"]].values.tolist() == [
            [0, 3, f"{conflicts.NUMBERS} in address"]
        ]

    def test_new_rows_join_old_clusters_which_are_not_scored_again(
        self, stage, write, tmp_path, monkeypatch
    ):
        # The first two are alike, but a person has put them in clusters of their own.
        old = [[*SHOPS[1], 5, 1], [*SHOPS[4], 9, 1], [*SHOPS[0], 2, 1], [*SHOPS[5], 30, 1]]
        old_file = write([[*COLUMNS, "cluster", "cluster_size"], *old], "old.csv")
        new_file = write([row[::-1] for row in (COLUMNS, SHOPS[2], SHOPS[3], SHOPS[4])], "new.csv")
        scored, score = [], Sameness.score_encoded

        def recording(self, a, b):
            scored.extend(zip(a.texts, b.texts, strict=True))
            return score(self, a, b)

        monkeypatch.setattr(Sameness, "score_encoded", recording)
        stage("dedupe", input_file=new_file, clusters_file=old_file, output_file=tmp_path / "o.csv")
        rows = pd.read_csv(tmp_path / "o.csv")
        assert rows.cluster.tolist() == [5, 9, 2, 30, 2, 31, 9]
        assert list(rows)[:3] == COLUMNS and rows.name[[0, 4]].tolist() == [
            SHOPS[1][0],
            SHOPS[2][0],
        ]
        assert scored and all("LTD" in a + b or "310" in a + b for a, b in scored)

    @pytest.mark.parametrize(
        ("old", "message"),
        [
            ([["name"], ["Acme"]], "no column 'cluster'"),
            ([["name", "cluster"], ["Acme", "x"]], "row 1 has the cluster 'x'"),
            ([["name", "city", "cluster"], ["Acme", "Oslo", 0]], "Only one of .* has 'city'"),
            ([["title", "cluster"], ["Acme", 0]], "Only one of .* has 'name', 'title'"),
        ],
    )
    def test_an_unfit_clusters_file_is_refused(self, stage, write, tmp_path, old, message):
        files = {"input_file": write([["name"], ["Bolt"]]), "clusters_file": write(old, "old.csv")}
        with pytest.raises(SystemExit, match=message):
            stage("dedupe", **files, output_file=tmp_path / "o.csv")

    def test_bad_tables_are_refused(self, stage, write, tmp_path):
        with pytest.raises(SystemExit, match="line 3: expected 3 cells but found 4"):
            file = write([COLUMNS, SHOPS[0], [*SHOPS[1], "more"], SHOPS[2]])
            stage("dedupe", input_file=file, output_file=tmp_path / "o.csv")
        with refused("no columns match --text_column=town"):
            kmatch.dedupe([dict(zip(COLUMNS, SHOPS[0], strict=True))], text_column=["name", "town"])
        with refused("same number of cells"):
            kmatch.dedupe([("a", "b"), ("a",)])
        assert len(kmatch.dedupe([]).clusters) == 0


def test_with_no_encoder_to_be_had_it_says_so_and_compares_spelling(monkeypatch, caplog):
    monkeypatch.setattr("kmatch.linkage.unlabelled.meanings.MINILM", "not a model!")
    assert kmatch.dedupe(["Bolt Ltd", "Bolt Limited"]).clusters.tolist() == [0, 0]
    assert "only spelling is compared" in caplog.text


def test_only_new_texts_are_embedded_again(loaded, tiny_backbone, sample, tmp_path, monkeypatch):
    monkeypatch.setattr("kmatch.linkage.unlabelled.meanings._FEWEST_WORTH_KEEPING", 1)
    encoder, texts, embedded = loaded(tiny_backbone), sample[0][:12], []
    expected, embed = Meanings(encoder).of(texts), encoder.embed
    Meanings(encoder, output=tmp_path / "o.csv").of(texts[2:][::-1])
    monkeypatch.setattr(encoder, "embed", lambda some: embedded.extend(some) or embed(some))
    again = Meanings(encoder, earlier=tmp_path / "o.csv").of(texts)
    np.testing.assert_allclose(again, expected, atol=1e-3)
    assert embedded == texts[:2]


@pytest.mark.slow
def test_the_default_finds_rewordings_and_keeps_a_catalogue(benchmark_data):
    texts = ["How can I learn to cook rice?", "What is the way to learn to cook rice?"]
    texts += ["Transfer $80 from Ida to Max", "Transfer $80 from Max to Ida"]
    assert pd.factorize(kmatch.dedupe(texts).clusters)[0].tolist() == [0, 0, 1, 2]
    products = pd.read_csv(benchmark_data / "abt-buy/abt.csv.gz")
    kept = products.unique_id[kmatch.dedupe(products.title).kept_rows]
    assert products.unique_id.nunique() - kept.nunique() <= 10
