"""The examples in the public API's docstrings run, and print what they show."""

import doctest
import functools
import shutil

import kmatch
from kmatch import api
from kmatch.inference import model
from kmatch.linkage import results
from kmatch.search import faq

TINY = {"embeddings": "random", "hidden_dim": 8, "max_steps": 1}


def test_the_examples_run(trained, pair_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained(), "runs/faq")
    shutil.copytree(trained("sbert", task="regression"), "runs/encoder")
    shutil.copy(pair_files["ranking"], "pairs.csv")
    monkeypatch.setattr(kmatch, "train", functools.partial(api.train, **TINY), raising=False)
    # The examples share each loaded model, which saves tracing it for every one.
    monkeypatch.setattr(model.Model, "load", functools.cache(model.Model.load))

    for name in ["linkage.unlabelled.sameness", "linkage.links"]:
        monkeypatch.setattr(f"kmatch.{name}.default_encoder", lambda *_: None)

    for module in (api, model, faq, results):
        flags = doctest.ELLIPSIS
        failed, attempted = doctest.testmod(module, globs={"kmatch": kmatch}, optionflags=flags)
        assert attempted and not failed
