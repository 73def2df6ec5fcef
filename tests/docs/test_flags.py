"""The pages name only flags that exist, including in commands too costly to run here."""

import dataclasses
import importlib
import pkgutil
import re
from pathlib import Path

import stages

ROOT = Path(__file__).parents[2]
# These belong to pip, Docker, TF Serving and TensorBoard.
OTHER_PROGRAMS = {"no", "rm", "logdir", "model_config_file", "enable_batching"}
OTHER_PROGRAMS |= {"batching_parameters_file", "rest_api_timeout_in_ms"}


def known_flags():
    modules = (
        importlib.import_module(f"stages.{module.name}")
        for module in pkgutil.iter_modules(stages.__path__)
    )
    groups = [group for module in modules for group in getattr(module, "GROUPS", [])]
    flags = {field.name for group in groups for field in dataclasses.fields(group)}
    scripts = "".join(path.read_text("utf-8") for path in ROOT.glob("benchmarks/**/*.py"))
    flags |= set(re.findall(r'add_argument\(\s*"--(\w+)', scripts))
    return flags | {f"no{flag}" for flag in flags} | {"flagfile", "help"}


def test_every_flag_in_the_pages_exists():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    named = set(re.findall(r"(?<![\w-])--([a-z]\w+)", text))
    assert len(named) > 100
    assert named - known_flags() - OTHER_PROGRAMS == set()
