"""Prints the grids a second of MatchZoo-py's spatial GRU, as `benchmarks.spatial_gru` does ours.

python -m benchmarks.peers.matchzoo_gru --clone=DIR --channels=407 --work=train|score

DIR is your own clone of NTMC-Community/MatchZoo-py.
"""

import argparse
import runpy
import sys
import types
from pathlib import Path

import torch

from benchmarks import workloads
from benchmarks.workloads import GRID_HEIGHT, GRID_WIDTH, GRIDS, GRU_UNITS


def spatial_gru_class(clone: Path) -> type:
    """Loads the layer's file alone, since importing the package needs all of its dependencies."""
    # The layer uses the package only to look up its two activations by name.
    activations = {"tanh": torch.nn.Tanh(), "sigmoid": torch.nn.Sigmoid()}
    sys.modules["matchzoo.utils"] = types.SimpleNamespace(parse_activation=activations.get)
    return runpy.run_path(str(clone / "matchzoo/modules/spatial_gru.py"))["SpatialGRU"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clone", type=Path, required=True)
    parser.add_argument("--channels", type=int, default=4)
    parser.add_argument("--work", choices=["train", "score"], default="train")
    parser.add_argument("--steps", type=int, default=workloads.STEPS)
    options = parser.parse_args()

    gru = spatial_gru_class(options.clone)(options.channels, GRU_UNITS)
    model = torch.nn.Sequential(gru, torch.nn.Linear(GRU_UNITS, 1))
    optimizer = torch.optim.Adam(model.parameters())
    grids = torch.randn(GRIDS, options.channels, GRID_HEIGHT, GRID_WIDTH)
    targets = torch.randn(GRIDS, 1)

    def train() -> None:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(grids), targets).backward()
        optimizer.step()

    step = train if options.work == "train" else torch.no_grad()(lambda: model(grids))
    print(GRIDS * workloads.calls_a_second(step, options.steps - 1))


if __name__ == "__main__":
    main()
