"""Reads the filled cells of an XLSX file from its XML.

The usual readers do not fit. calamine allocates every cell up to the farthest one and hides number
formats. openpyxl's streaming mode hides merged cells, and gives a formula or its value, never both.
"""

import dataclasses
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601

from kmatch.formats.cells import UncomputedFormula
from kmatch.formats.number_formats import formatted

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")


@dataclasses.dataclass
class Sheet:
    """Holds a sheet's filled cells and merged ranges. Rows and columns count from 1."""

    rows: dict[int, dict[int, Any]]  # By row, then by column. A blank cell is absent.
    merges: list[tuple[int, int, int]]  # The column, top row and bottom row of each merged range.


class Workbook:
    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._path, self._archive = path, archive
        self._members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        main = dict(self._links("").values())["officeDocument"]
        links = self._links(main)
        parts = dict(links.values())
        root = self._parse(main)
        self._namespace = root.tag.removesuffix("workbook")  # Strict XLSX has another one.
        self._epoch = MAC_EPOCH if _is_set(root, "workbookPr", "date1904") else WINDOWS_EPOCH
        self._computes_on_load = _is_set(root, "calcPr", "fullCalcOnLoad")
        self._sheet_parts: dict[str, str] = {}
        self.visible_sheets: list[str] = []
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            link_id = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
            kind, part = links.get(link_id, ("", ""))
            if kind == "worksheet":
                self._sheet_parts[sheet.attrib["name"]] = part
                if sheet.get("state", "visible") == "visible":
                    self.visible_sheets.append(sheet.attrib["name"])
        self._strings = list(map(self._text, self._stream(parts.get("sharedStrings", ""), "si")))
        self._number_formats = self._read_number_formats(parts.get("styles", ""))

    def __contains__(self, sheet_name: str) -> bool:
        return sheet_name in self._sheet_parts

    def read_sheet(self, name: str) -> Sheet:
        sheet, row = Sheet({}, []), 0
        formulas: dict[tuple[int, int], tuple[str, str | None]] = {}
        formula_tag, value_tag = self._namespace + "f", self._namespace + "v"
        for element in self._stream(self._sheet_parts[name], "row", "mergeCell"):
            if element.tag.endswith("mergeCell"):
                left, top, _, bottom = range_boundaries(element.attrib["ref"])
                sheet.merges.append((left or 1, top or 1, bottom or 1))
                continue
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                reference = cell.get("r")
                column = coordinate_to_tuple(reference)[1] if reference else column + 1
                stored = cell.findtext(value_tag)
                value = self._value(cell, stored)
                if value is not None and (not isinstance(value, str) or value.strip()):
                    sheet.rows.setdefault(row, {})[column] = value
                formula = cell.findtext(formula_tag)
                if formula is not None and (stored is None or cell.get("t") != "str"):
                    formulas[row, column] = (formula, stored)
        # Programs that cannot compute formulas store no value, or 0 for every one of them.
        all_zero = self._computes_on_load and all(value == "0" for _, value in formulas.values())
        for (row, column), (formula, stored) in formulas.items():
            if all_zero or not stored:
                where = f"{self._path}, cell {get_column_letter(column)}{row}"
                sheet.rows.setdefault(row, {})[column] = UncomputedFormula(where, f"={formula}")
        return sheet

    def _value(self, cell: Element, stored: str | None) -> Any:
        kind = cell.get("t", "n")
        if kind == "inlineStr":
            return "".join(map(self._text, cell.findall(self._namespace + "is")))
        if not stored or kind == "e":  # An error such as #N/A.
            return None
        match kind:
            case "s":
                return self._strings[int(stored)]
            case "b":
                return stored in ("1", "true")
            case "d":
                return from_ISO8601(stored)
            case "n":
                number_format = self._number_formats.get(cell.get("s", "0"), "General")
                return formatted(float(stored), number_format, self._epoch)
        return _unescape(stored)

    def _text(self, string: Element) -> str:
        """Joins a string's runs of rich text, and leaves out its pronunciation guide."""
        runs = [string, *string.findall(self._namespace + "r")]
        return _unescape("".join(run.findtext(self._namespace + "t", "") for run in runs))

    def _read_number_formats(self, part: str) -> dict[str, str]:
        """Returns the number format of each cell style, by the style's index."""
        if part not in self._members:
            return {}
        root = self._parse(part)
        codes = BUILTIN_FORMATS | {
            int(item.attrib["numFmtId"]): item.get("formatCode", "General")
            for item in root.iterfind("{*}numFmts/{*}numFmt")
        }
        styles = enumerate(root.iterfind("{*}cellXfs/{*}xf"))
        return {str(at): codes.get(int(xf.get("numFmtId", 0)), "General") for at, xf in styles}

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """Returns the kind and the name of each part that `part` refers to, by the link's id."""
        folder, name = posixpath.split(part)
        links = {}
        for link in self._parse(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = posixpath.normpath(posixpath.join(folder, link.attrib["Target"]))
            kind = posixpath.basename(link.attrib["Type"])
            links[link.attrib["Id"]] = (kind, target.lstrip("/").lower())
        return links

    def _parse(self, part: str) -> Element:
        return ElementTree.fromstring(self._archive.read(self._members[part]))

    def _stream(self, part: str, *names: str) -> Iterator[Element]:
        """Yields the part's elements that have one of `names`, and frees each after its turn."""
        if part not in self._members:
            return
        tags = {self._namespace + name for name in names}
        with self._archive.open(self._members[part]) as file:
            for _, element in ElementTree.iterparse(file):
                if element.tag in tags:
                    yield element
                    element.clear()


def _is_set(root: Element, tag: str, attribute: str) -> bool:
    return any(item.get(attribute) in ("1", "true") for item in root.iterfind("{*}" + tag))


def _unescape(text: str) -> str:
    """Decodes escapes such as `_x000B_`, by which XLSX spells what XML cannot hold."""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text
