"""Which version is live, with text files in place of models."""

import shutil
from pathlib import Path

import pytest

from kmatch.errors import UserError
from kmatch.server.versions import Slot, as_found
from kmatch.storage import exports


class Folder:
    def __init__(self, root):
        self.root, self.loads = root, []

    def write(self, number, text):
        (self.root / str(number)).mkdir(exist_ok=True)
        (self.root / str(number) / "model").write_text(text)

    def load(self, location):
        self.loads.append(text := Path(location, "model").read_text())
        if "damaged" in text:
            raise UserError(text)
        return {text}  # A set, unlike a string, can be referred to weakly.

    def slot(self):
        return Slot("faq", lambda: list(map(as_found, exports.versions(self.root))), self.load)


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.write(9, "nine")
    return folder


def settled(slot):
    for _ in range(3):
        slot.refresh()
    return slot.live


def test_a_version_goes_live_once_it_has_stopped_changing(folder):
    slot = folder.slot()
    for text in ("t", "te", "ten"):
        folder.write(10, text)
        slot.refresh()
    assert slot.live == {"nine"}
    assert settled(slot) == {"ten"}
    assert folder.loads == ["nine", "ten"]


def test_a_damaged_version_is_tried_again_only_when_it_changes(folder, caplog):
    slot = folder.slot()
    folder.write(11, "damaged")
    assert settled(slot) == {"nine"}
    assert caplog.text.count("11 is not served. damaged") == len(slot.damaged) == 1
    folder.write(10, "ten")
    assert settled(slot) == {"ten"}
    folder.write(11, "mended")
    assert (settled(slot), slot.damaged) == ({"mended"}, set())


def test_removing_a_version_rolls_back_and_its_number_can_be_used_again(folder):
    folder.write(10, "ten")
    slot = folder.slot()
    folder.write(10, "another ten")
    assert settled(slot) == {"another ten"}
    shutil.rmtree(folder.root / "10")
    assert settled(slot) == {"nine"}
    shutil.rmtree(folder.root)
    assert settled(slot) == {"nine"}


def test_a_restart_passes_over_a_damaged_version_unless_there_is_no_other(folder):
    folder.write(10, "damaged")
    assert folder.slot().live == {"nine"}
    folder.write(9, "also damaged")
    with pytest.raises(UserError, match="also damaged"):
        folder.slot()
