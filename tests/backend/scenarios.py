"""A few steps of SGD, on whichever backend and devices this process has.

python -m tests.backend.scenarios OUTPUT.npz SCENARIO DEVICE_SETTINGS_AS_JSON [CASE ...]
"""

import functools
import json
import sys

import keras
import numpy as np

from kmatch import backend
from kmatch.data.batching import TrainingBatches
from kmatch.data.shuffling import Shuffled
from kmatch.regularizers import JensenShannon, MaximumMeanDiscrepancy, Wasserstein
from kmatch.settings.training import DeviceSettings
from kmatch.training import Classification, RegularizedMatcher
from kmatch.training.distribution import workers
from kmatch.training.model import CRITIC_BATCHES
from tests.support.models import FAMILIES, as_tokens, random_texts, randomize, tiny_matcher

MATCHERS = ("re2", "decatt", "ri_match", "sbert", "bert", *FAMILIES)
REGULARIZERS = {
    "none": lambda: None,
    "jsd": JensenShannon,
    "mmd": MaximumMeanDiscrepancy,
    "wd": lambda: Wasserstein(8, clip=1.0),
    "wd_fresh": lambda: Wasserstein(8, clip=1.0),
}
PAIRS, BATCH_SIZE = 27, 9  # An odd batch, so that some parts hold filler.
STEPS, RATE, CLIP_NORM = 4, 1.0, 0.1
TOKENS = as_tokens(
    *(random_texts(np.random.default_rng(n).integers(0, 10, PAIRS), seed=n) for n in (0, 1))
)


def model_of(matcher, regularizer, clip_norm=None):
    task = Classification(("no", "yes"), "yes")
    strength = {"regularizer_share" if regularizer == "mmd" else "regularizer_weight": 1.0}
    model = RegularizedMatcher(
        matcher, task, REGULARIZERS[regularizer](), critic_steps=2, **strength
    )
    randomize(model, scale=0.3)
    model.compile(keras.optimizers.SGD(RATE, global_clipnorm=clip_norm), keras.optimizers.SGD(0.1))
    return model


def flat(weights):
    return np.concatenate([weight.numpy().ravel() for weight in weights])


def fit(model, settings, steps, fresh=False):
    """Returns the mean loss."""
    targets, order = {"labels": np.arange(PAIRS) % 2}, Shuffled(np.arange(PAIRS), BATCH_SIZE)
    layout = model.jit_compile, settings.parts, settings.own_parts
    batches = TrainingBatches(TOKENS, targets, order, model.matcher.framing, (0,), *layout)

    def batch_at(step):
        inputs, *targets = batches[step]
        return inputs | ({CRITIC_BATCHES: (batches[100 + step],)} if fresh else {}), *targets

    dataset = backend.prefetched(batch_at, range(steps), in_parts=settings.parts > 1)
    history = model.fit(dataset, steps_per_epoch=steps, shuffle=False, verbose=0).history
    return history["loss"][0]


def movement(settings, regularizer):
    """How far the matcher's weights, and the critic's after them, move in a few clipped steps."""
    with backend.distributed(settings.devices):
        matcher = tiny_matcher("decatt", hidden_dim=8)
        model = model_of(matcher, regularizer, CLIP_NORM)
        before = flat(model.weights)
        fit(model, settings, STEPS, fresh=regularizer == "wd_fresh")
        return flat(model.weights) - before


@functools.cache
def loss_and_gradient(settings, name):
    """The loss, followed by its gradient as one unclipped step shows it."""
    with backend.distributed(settings.devices):
        small = {"blocks": 2, "encoder_layers": 1} if name == "re2" else {}
        model = model_of(tiny_matcher(name, **small), "wd")
        before = flat(model.trainable_weights)
        loss = fit(model, settings, steps=1)
        return np.append(loss, (before - flat(model.trainable_weights)) / RATE)


def main(output, scenario, settings, *chosen):
    run, cases = {
        "movement": (movement, REGULARIZERS),
        "gradients": (loss_and_gradient, MATCHERS),
    }[scenario]
    settings = DeviceSettings(**json.loads(settings))
    with workers.joined(settings):
        keras.utils.set_random_seed(0)  # Workers must build the same model.
        np.savez(output, **{case: run(settings, case) for case in chosen or cases})


if __name__ == "__main__":
    main(*sys.argv[1:])
