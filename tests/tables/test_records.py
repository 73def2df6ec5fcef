"""Several columns make one side, whether flags list them or their names pair up."""

import pytest

from kmatch.ingestion.sources import find_source
from kmatch.settings.data import DataSettings, FileSettings
from kmatch.tables.record_columns import describing_columns
from kmatch.tables.table import open_table
from tests.support.refusals import refused

ROWS = [[f"lamp {n}", "" if n else "a|b", f"light {n}", "Arvo", n % 2] for n in range(6)]


@pytest.mark.parametrize(
    "pattern", ["{}_{ab}", "{}{n}", "{lr}_{}", "{} {AB}", "{}_{xy}", "{lr}{T}"]
)
def test_paired_names_are_found_unasked_and_ids_are_left_out(read, pattern):
    sides = [{"ab": "a", "n": 1, "lr": "left", "AB": "A", "xy": "x"}]
    sides += [{"ab": "b", "n": 2, "lr": "right", "AB": "B", "xy": "y"}]
    stems = [(stem, side) for side in sides for stem in ("title", "make")]
    stems += [("id", side) for side in sides]
    names = [pattern.format(stem, T=stem.title(), **side) for stem, side in stems]
    data = read([[*names[:4], "label", *names[4:]], *([*row, 70, 71] for row in ROWS)])
    assert data.rows()[:2] == [
        ("lamp 0 | a b", "light 0 | Arvo", 0),
        ("lamp 1 |", "light 1 | Arvo", 1),
    ]
    assert data.summary["splits"]["train"]["unused_columns"] == names[4:]


def test_flags_list_columns_and_an_exact_name_wins(read):
    table = [["what", "kind, or make", "thing", "brand", "label"], *ROWS]
    data = read(table, text_a_column='what,"kind, or make"', text_b_column="4,thing")
    assert data.rows()[0] == ("lamp 0 | a b", "Arvo | light 0", 0)
    table[0][0] = "thing,brand"
    assert read(table, text_a_column="thing,brand", text_b_column="thing").rows()[0][0] == "lamp 0"
    with refused("has another role too"):
        read(table, text_a_column="1,brand", text_b_column="3,4")


def test_a_later_file_needs_the_columns_of_train(write, ingest):
    names = ["title_a", "make_a", "title_b", "make_b", "label"]
    train = write([names, *ROWS])
    turned = write([row[::-1] for row in (names, *ROWS)], "turned.csv")
    data = ingest(train_file=train, dev_file=turned)
    assert data.rows("dev") == data.rows()
    with refused("needs the columns title_b, make_b, as in training"):
        ingest(
            train_file=train, dev_file=write([r[:3] + r[4:] for r in (names, *ROWS)], "less.csv")
        )


def test_pairing_changes_the_fingerprint_only_of_files_that_it_changes(write):
    def fingerprints(names):
        file = write([[*names.split(), "label"], *ROWS])
        settings = (DataSettings(train_file=file, paired_columns=each) for each in (True, False))
        return {find_source(each).fingerprint for each in settings}

    assert len(fingerprints("title_a make_a title_b make_b")) == 2
    assert len(fingerprints("question1 qid1 question2 qid2")) == 1
    assert len(fingerprints("text_a source_a text_b source_b")) == 1


def test_row_numbers_do_not_describe_a_record_but_phone_and_model_numbers_do(write, tmp_path):
    rows = [[n + 1, f"shop {n}", 5550100 + n, 200 + 10 * n, f"{n:032x}"] for n in range(9)]
    write([["no", "name", "phone", "model", "key"], *rows])
    table = open_table(tmp_path / "pairs.csv", FileSettings())
    assert describing_columns(table, "text") == (1, 2, 3)
