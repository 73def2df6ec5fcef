import json
import shutil

import numpy as np
import pytest


@pytest.fixture
def made_up_run(trained):
    """Copies a trained run, as if it had other settings and scored with a given `skill`."""

    def make(folder, seed=0, skill=0.0, task="ranking", **settings):
        shutil.copytree(trained(task=task), folder)
        manifest = json.loads((folder / "train/manifest.json").read_text())
        for part in ("settings", "identity"):
            manifest[part] |= {"seed": seed, **settings}
        (folder / "train/manifest.json").write_text(json.dumps(manifest))

        path = folder / "eval/dev/predictions.jsonl"
        rows = list(map(json.loads, path.read_text("utf-8").splitlines()))
        random = np.random.default_rng([seed, int(skill * 100)])
        for row in rows:
            row["score"] = skill * (row["label"] in (1, "yes")) + random.normal()
            if "predicted_label" in row:
                row["predicted_label"] = "yes" if row["score"] > skill / 2 else "no"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return rows

    return make
