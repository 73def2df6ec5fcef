"""Times the spatial GRU on full 16 x 40 grids: batch 64, 10 units, float32.

python -m benchmarks.spatial_gru --channels=407 --work=train
"""

import argparse
import time

import keras
import numpy as np

from benchmarks.side_by_side import PEER_HELP, compare
from kmatch.layers import KMaxPooling, SpatialGRU

BATCH, HEIGHT, WIDTH, UNITS, STEPS = 64, 16, 40, 10, 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=4)
    parser.add_argument("--work", choices=["train", "score"], default="train")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer_command", help=PEER_HELP)
    options = parser.parse_args()

    layers = [SpatialGRU(UNITS), KMaxPooling(1), keras.layers.Flatten(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((HEIGHT, WIDTH, options.channels)), *layers])
    model.compile("adam", "mse", jit_compile=False)
    random = np.random.default_rng(0)
    grids, targets = (
        keras.ops.array(random.normal(size=shape), "float32")
        for shape in [(BATCH, HEIGHT, WIDTH, options.channels), (BATCH, 1)]
    )
    step = {
        "train": lambda: model.train_on_batch(grids, targets),
        "score": lambda: model.predict_on_batch(grids),
    }[options.work]

    def pairs_per_second() -> float:
        step()  # The first call compiles.
        start = time.perf_counter()
        for _ in range(STEPS):
            step()
        return BATCH * STEPS / (time.perf_counter() - start)

    name = f"{options.work}, {options.channels} channels"
    compare({name: pairs_per_second}, options.peer_command, options.rounds)


if __name__ == "__main__":
    main()
