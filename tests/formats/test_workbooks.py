"""XLSX files are read as the sheet shows them, whether openpyxl or Excel wrote them."""

import datetime
import io
import zipfile
from pathlib import Path

import openpyxl
import pytest

from kmatch.settings.data import FileSettings
from kmatch.tables.table import open_table
from kmatch.tables.text_column import TextColumn
from tests.support.refusals import refused

NAMES = ["text_a", "text_b", "label"]
ROWS = [["Is it open?", "We open at nine.", 1], ["Is it free?", "Ask the café.", 0]]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in [NAMES, *ROWS]:
        book.active.append(row)
    return book


def saved(book, *replacements, **added_parts):
    """The workbook's bytes, after each `(old, new)` is replaced in its XML."""
    original, edited = io.BytesIO(), io.BytesIO()
    book.save(original)
    with (
        zipfile.ZipFile(original) as source,
        zipfile.ZipFile(edited, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            xml = source.read(name).decode()
            for old, new in replacements:
                xml = xml.replace(old, new)
            target.writestr(name, xml)
        for name, xml in added_parts.items():
            target.writestr(f"xl/{name}.xml", xml)
    return edited.getvalue()


@pytest.fixture
def rows_of(write):
    def rows_of(content):
        table = open_table(Path(write(content, "pairs.xlsx")), FileSettings())
        return [cells for _, cells in table.rows(keep_blank=True)]

    return rows_of


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (7, "00000", "00007"),
        (1234567, "00000", 1234567),
        (7, '"SKU-"000', "SKU-007"),
        (12345678, r"000\-00\-0000", "012-34-5678"),
        (5550100, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-0100"),
        (2125550100, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(212) 555-0100"),
        (0.755, "0%", 0.755),
        (3.756, "0.0", 3.756),
        (1200, '"$"#,##0.00', 1200),
        (3, '0" stars"', 3),
        (45_000, "d-mmm-yy", datetime.date(2023, 3, 15)),
        (45_000.5, "m/d/yy h:mm", datetime.datetime(2023, 3, 15, 12)),
        (0.25, "h:mm", datetime.time(6)),
        (True, "General", True),
        ("#N/A", "General", ""),
    ],
)
def test_ids_are_read_as_shown_and_quantities_exactly(
    value, number_format, expected, book, rows_of
):
    book.active["C2"] = value
    book.active["C2"].number_format = number_format
    assert repr(rows_of(saved(book))[0][2]) == repr(expected)


def test_shared_strings_join_their_runs_and_drop_pronunciation(book, rows_of):
    schemas = "http://schemas.openxmlformats.org"
    strings = (
        f'<sst xmlns="{schemas}/spreadsheetml/2006/main"><si><t>unused</t></si><si>'
        "<r><t>東京</t></r><r><t>_x000D_駅</t></r><rPh><t>トウキョウ</t></rPh></si></sst>"
    )
    link = (
        '<Relationship Id="s" Target="strings.xml" '
        f'Type="{schemas}/officeDocument/2006/relationships/sharedStrings"/></Relationships>'
    )
    cell = ('t="inlineStr"><is><t>Is it open?</t></is>', 't="s"><v>1</v>')
    content = saved(book, cell, ("</Relationships>", link), strings=strings)
    assert rows_of(content)[0][0] == "東京\r駅"


@pytest.mark.parametrize("where", ["B20", "Z1048576", "XFD2000", "XFD1048576"])
def test_a_stray_blank_cell_adds_no_rows_or_columns(where, book, rows_of):
    book.active[where] = " "
    assert rows_of(saved(book)) == ROWS


def test_a_far_note_adds_one_row_and_one_column(book, rows_of):
    book.active["XFD1048576"] = "note"
    assert rows_of(saved(book)) == [*([*row, ""] for row in ROWS), ["", "", "", "note"]]


def test_a_workbook_that_would_fill_memory_is_refused(book, rows_of):
    with refused("unpacks to over 100 times its size"):
        rows_of(saved(book, ("Is it open?", "a" * 65_000_000)))


@pytest.mark.parametrize("stored", ["<v />", "<v>0</v>"])
def test_a_formula_that_was_never_computed_stops_only_a_column_in_use(stored, book, read):
    book.active["D1"], book.active["D2"] = "check", "=1+1"
    content = saved(book, ("<v />", stored), ("<v></v>", stored))
    assert read(content, "pairs.xlsx").rows() == list(map(tuple, ROWS))
    with refused(r"cell D2: the formula '=1\+1' was never computed"):
        read(content, "pairs.xlsx", label_column="check")


def test_a_computed_formula_gives_its_value(book, rows_of):
    book.active["C2"] = "=2-1"
    assert rows_of(saved(book, ("<v />", "<v>1</v>"), ("<v></v>", "<v>1</v>"))) == ROWS


def test_a_list_beside_a_table_needs_a_choice_only_where_a_list_would_do(book, write, rows_of):
    posts = book.create_sheet("Posts")
    for text in ["text", "Where is it?", "Can I pay?"]:
        posts.append([text])
    assert rows_of(saved(book)) == ROWS
    path = Path(write(saved(book), "posts.xlsx"))
    with refused(r"--sheet.*'Sheet', 'Posts'"):
        TextColumn(path, FileSettings(), "text", None)
    for sheet in ("Posts", "Queries,Posts"):
        column = TextColumn(path, FileSettings(sheet=sheet), "text", None)
        assert column.texts() == ["Where is it?", "Can I pay?"]
