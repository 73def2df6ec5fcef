"""Times the spatial GRU on full 16 x 40 grids: batch 64, 10 units, float32.

python -m benchmarks.spatial_gru --channels=407 --work=train|score
"""

import argparse
from collections.abc import Callable

import keras
import numpy as np

from benchmarks import workloads
from benchmarks.side_by_side import PEER_HELP, compare
from benchmarks.workloads import GRID_HEIGHT, GRID_WIDTH, GRIDS, GRU_UNITS
from kmatch.layers import KMaxPooling, SpatialGRU


def measurement(channels: int, work: str, steps: int) -> Callable[[], float]:
    """Builds the model, and returns a function that measures its grids a second."""
    grid = (GRID_HEIGHT, GRID_WIDTH, channels)
    layers = [SpatialGRU(GRU_UNITS), KMaxPooling(1), keras.layers.Flatten(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input(grid), *layers])
    model.compile("adam", "mse", jit_compile=False)
    random = np.random.default_rng(0)
    grids, targets = (
        keras.ops.array(random.normal(size=(GRIDS, *shape)), "float32") for shape in [grid, (1,)]
    )
    step = {
        "train": lambda: model.train_on_batch(grids, targets),
        "score": lambda: model.predict_on_batch(grids),
    }[work]
    return lambda: GRIDS * workloads.calls_a_second(step, steps - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=4)
    parser.add_argument("--work", choices=["train", "score"], default="train")
    parser.add_argument("--steps", type=int, default=workloads.STEPS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=PEER_HELP)
    options = parser.parse_args()

    name = f"{options.work}, {options.channels} channels"
    ours = {name: measurement(options.channels, options.work, options.steps)}
    compare(ours, options.peer_command, options.rounds)


if __name__ == "__main__":
    main()
