"""Atomic writes keep the old file's permissions and links, and leave no draft behind."""

import os
import stat

import pytest

from kmatch.storage import drafts

DEAD = 99_999_999  # No process has this id.


def test_a_private_file_stays_private_while_and_after_it_is_replaced(tmp_path):
    target = tmp_path / "scored.csv"
    target.write_text("old")
    target.chmod(0o640)
    with drafts.whole(target) as draft:
        draft.write_text("new")
        assert not draft.stat().st_mode & 0o077
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o640)


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "link").symlink_to("real")
    with drafts.whole(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"


def test_a_failure_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(ZeroDivisionError), drafts.whole(tmp_path / "out") as draft:
        draft.write_text(str(1 / 0))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_only_the_drafts_of_dead_processes_are_cleared_away(tmp_path):
    kept = [f".draft-kmatch-{os.getppid()}-new-out", ".draft-notes", f".draft-{DEAD}-out"]
    for name in [*kept, f".draft-kmatch-{DEAD}-new-out"]:
        (tmp_path / name).touch()
    with drafts.whole(tmp_path / "out") as draft:
        draft.touch()
    assert {path.name for path in tmp_path.iterdir()} == {*kept, "out"}


@pytest.mark.parametrize("new_is_in_place", [False, True])
def test_a_users_file_comes_back_after_a_kill_between_two_renames(tmp_path, new_is_in_place):
    old = tmp_path / f".draft-kmatch-{DEAD}-old-dev"
    old.mkdir()
    (old / "mine.txt").write_text("mine")
    (old / "metrics.json").write_text("old")
    if new_is_in_place:
        (tmp_path / "dev").mkdir()
        (tmp_path / "dev/metrics.json").write_text("new")
    drafts.clean_up(tmp_path)
    found = {path.name: path.read_text() for path in tmp_path.glob("*/*")}
    assert found == {"mine.txt": "mine", "metrics.json": "new" if new_is_in_place else "old"}
    assert not old.exists()
