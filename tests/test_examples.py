"""The examples in the docstrings of the model classes run and print what they show."""

import doctest
import importlib
import pkgutil

import pytest


@pytest.mark.parametrize("package", ["layers", "matchers", "regularizers", "training"])
def test_docstring_examples(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    top = importlib.import_module(f"kmatch.{package}")
    names = [found.name for found in pkgutil.walk_packages(top.__path__, f"{top.__name__}.")]
    results = [
        doctest.testmod(module, verbose=False, optionflags=doctest.ELLIPSIS)
        for module in [top, *map(importlib.import_module, names)]
    ]
    assert sum(result.failed for result in results) == 0  # doctest prints each failure.
    assert sum(result.attempted for result in results) > 0
