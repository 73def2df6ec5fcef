"""A sweep's flags expand into the right cells, which these tests never train."""

from pathlib import Path

import pytest

from kmatch.experiments.grid import cells_of
from stages import sweep
from stages.cli.command_line import parse

SWEEPS = Path(__file__).parents[2] / "configs/sweeps"


def cell_names(*argv):
    grid = sweep.grid_from(parse(argv, sweep.GROUPS))
    return [cell.name for cell in cells_of(grid, Path("absent"))]


def test_settings_that_do_not_apply_are_dropped_and_equal_cells_collapse():
    assert cell_names(
        "--vary=regularizer=none,mmd,wd",
        "--vary=positives_only=false,true",
        "--vary=mmd_bandwidth=default,1,1.0",
        "--critic_batches=fresh",
        "--epochs=20",
    ) == [
        "re2",
        "re2_mmd",
        "re2_mmd,mmd_bandwidth=1.0",
        "re2_mmd,positives_only=True",
        "re2_mmd,mmd_bandwidth=1.0,positives_only=True",
        "re2_wd,critic_batches=fresh",
        "re2_wd,critic_batches=fresh,positives_only=True",
    ]


def test_defaults_are_those_of_the_matcher_and_its_backbone(tiny_backbone):
    assert cell_names("--vary=matcher=re2,ri_match", "--epochs=10") == ["re2,epochs=10", "ri_match"]
    rates = "--vary=learning_rate=default,1.5e-4,5e-5"
    plain, other = cell_names("--matcher=bert", f"--backbone={tiny_backbone}", rates)
    assert other == f"{plain},learning_rate=5e-05"


def test_files_of_one_name_make_distinct_safe_cells(tmp_path):
    paths = [tmp_path / folder / f"my vectors=é{'x' * 200}.txt" for folder in "ab"]
    for n, path in enumerate(paths):
        path.parent.mkdir()
        path.write_text(f"word {n} 1\n")
    first, second = cell_names(f"--vary=embeddings={paths[0]},{paths[1]}")
    assert first != second
    assert all(len(name) < 60 and "/" not in name and name.isascii() for name in (first, second))


def test_typed_flags_replace_a_configs_axes():
    typed = ["--matcher=decatt", "--vary=regularizer=none,wd"]
    expected = ["decatt", "decatt_wd", "decatt_wd,positives_only=True"]
    assert cell_names("--flagfile=sweeps/table5", *typed) == expected
    assert cell_names("--flagfile=sweeps/table4", "--regularizer=wd") == ["re2_wd", "decatt_wd"]


def test_seeds_are_the_outer_loop_and_a_dry_run_writes_nothing(stage, tmp_path):
    printed = stage("sweep", "--dry_run", vary="blocks=1,2", seeds="7,3", sweep_dir=tmp_path / "s")
    runs = ["re2,blocks=1/seed-7", "re2/seed-7", "re2,blocks=1/seed-3", "re2/seed-3"]
    assert [line.split()[0] for line in printed.splitlines()] == runs
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary=regularizer", "must be like regularizer=none,wd"),
        ("--vary=blocks=1,,2", "must be like"),
        ("--vary=regulariser=wd", "Did you mean --regularizer"),
        ("--vary=blocks=1,two", "--blocks=two"),
        ("--vary=kernel_size=3,4", "must be odd"),
        ("--vary=regularizer=none,mmd --vary=critic_clip=1,2", "applies to no model"),
        ("--vary=blocks=1,2 --blocks=3", "not both"),
        ("--vary=blocks=1,2 --vary=blocks=3", "twice"),
        ("--vary=dev_fraction=0.1,0.2", "Run a sweep for each"),
        ("--seed=1", "from --seeds"),
        ("--seeds=0-2", "--seeds must be numbers"),
        (f"--vary=epochs={','.join('1' * 40)} --vary=blocks={','.join('1' * 40)}", "1,600 cells"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_anywhere_in_the_grid_stops_it_before_it_starts(stage, tmp_path, flags, message):
    with pytest.raises(SystemExit, match=message):
        stage("sweep", *flags.split(), sweep_dir=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", sorted(SWEEPS.glob("*.flags")), ids=lambda path: path.stem)
def test_each_setting_of_a_shipped_sweep_applies_to_one_of_its_cells(path, tiny_backbone):
    flags = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    assert f"--flagfile=sweeps/{path.stem} " in path.read_text()
    assert cell_names(*flags, *([f"--backbone={tiny_backbone}"] if "bert" in str(flags) else []))


def test_a_sweep_can_vary_a_students_layers(stage, trained, pair_files, tmp_path):
    data = {"train_file": pair_files["ranking"], "sweep_dir": tmp_path, "seeds": 0}
    printed = stage(
        "sweep", "--dry_run", **data, teacher=trained("bert"), vary="teacher_layers=0,-1"
    )
    assert all(f",teacher_layers={layers}" in printed for layers in (0, -1))


def test_flags_of_pace_name_no_cell_and_those_of_a_loss_hold_only_with_it(stage, tmp_path):
    flags = {"accumulation_steps": 2, "list_size": 8, "vary": "loss=pointwise,listwise"}
    printed = stage("sweep", "--dry_run", **flags, sweep_dir=tmp_path)
    assert "re2/seed-0" in printed and "re2,list_size=8,loss=listwise/seed-0" in printed
