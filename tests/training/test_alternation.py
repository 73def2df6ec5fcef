"""The matcher and the critic take turns as in DDR-Match's Algorithm 2."""

import keras
import numpy as np
import pytest
from keras import ops

from kmatch.regularizers import JensenShannon, MaximumMeanDiscrepancy, Wasserstein
from kmatch.training import Classification, Ranking, RegularizedMatcher
from kmatch.training.model import CRITIC_BATCHES, as_targets
from tests.support import oracles
from tests.support.models import assert_close, to_numpy, weights_of

DIM, CLIP = 4, 0.1
each_mode = pytest.mark.parametrize("fresh", [False, True], ids=["shared", "fresh"])


class Shifter(keras.Model):
    """Its features are its inputs, with side b's moved by a learned offset."""

    feature_dim = DIM

    def build(self, input_shape):
        self.offset = self.add_weight((DIM,), "zeros", name="offset")
        self.kernel = self.add_weight((DIM, 1), "ones", name="kernel")

    def call(self, inputs):
        a, b = inputs["a"], inputs["b"] + self.offset
        return {"logits": ops.matmul(a + b, self.kernel), "features_a": a, "features_b": b}


def sample(seed=0, shift=1.0, pairs=64):
    a, b = np.random.default_rng(seed).normal(size=(2, pairs, DIM)).astype("float32")
    inputs = {"a": a, "b": b + np.float32(shift) * np.array([1, -1, 1, -1], "float32")}
    return inputs, (a[:, 0] > 0).astype("float32"), np.ones(pairs, "float32")


def step_data(seed, fresh, shift=1.0):
    inputs, *targets = sample(seed, shift)
    if fresh:
        inputs[CRITIC_BATCHES] = tuple(sample([seed, n], shift) for n in (1, 2))
    return inputs, *targets


def model_with(regularizer, optimizer=None, critic_optimizer=None, **options):
    model = RegularizedMatcher(Shifter(), Ranking(), regularizer, critic_steps=2, **options)
    model.compile(optimizer or keras.optimizers.Adam(0.03), critic_optimizer)
    return model


def critic():
    keras.utils.set_random_seed(0)
    return Wasserstein(8, CLIP, name="critic")


def changed(model, step):
    before = to_numpy([weight.value for weight in model.weights])
    step()
    weights = zip(model.weights, before, strict=True)
    return [weight.path for weight, old in weights if np.any(weight.numpy() != old)]


def test_a_critic_step_changes_only_the_critic():
    model, (inputs, *targets) = model_with(critic()), sample()
    paths = changed(model, lambda: model.critic_step(model(inputs), as_targets(*targets)))
    assert paths == [weight.path for weight in model.regularizer.weights]


def test_a_matcher_step_changes_only_the_matcher():
    model, (inputs, *targets) = model_with(critic(), regularizer_weight=1.0), sample()
    paths = changed(model, lambda: model.matcher_step(inputs, as_targets(*targets)))
    assert paths == [weight.path for weight in model.matcher.weights]


@each_mode
@pytest.mark.parametrize("positives_only", [False, True])
def test_a_step_equals_the_algorithm_in_numpy(fresh, positives_only):
    rate, weight = 0.1, 3.0
    optimizers = keras.optimizers.SGD(rate), keras.optimizers.SGD(rate)
    options = {"regularizer_weight": weight, "positives_only": positives_only}
    model = model_with(critic(), *optimizers, **options)
    f, g = weights_of(model.matcher), weights_of(model.regularizer)
    data = step_data(0, fresh)

    def distance(f, g, inputs, labels, _):
        kept = labels > (0 if positives_only else -1)
        return oracles.wasserstein(g, inputs["a"][kept], (inputs["b"] + f["offset"])[kept])

    def loss(f, g):
        inputs, labels, _ = data
        logits = (inputs["a"].astype(float) + inputs["b"] + f["offset"]) @ f["kernel"][:, 0]
        matching = np.mean(np.logaddexp(0, logits) - labels * logits)
        return matching + weight * distance(f, g, *data)

    def ascend(objective, w):
        def slope(name):
            return oracles.numerical_gradient(lambda value: objective(w | {name: value}), w[name])

        return {name: w[name] + rate * slope(name) for name in w}

    def train_critic(g, batches):
        for batch in batches:
            g = ascend(lambda g, batch=batch: distance(f, g, *batch), g)
            g = {name: np.clip(value, -CLIP, CLIP) for name, value in g.items()}
        return g

    seen_by_matcher = train_critic(g, data[0][CRITIC_BATCHES]) if fresh else g
    new_f = ascend(lambda f: -loss(f, seen_by_matcher), f)
    new_g = seen_by_matcher if fresh else train_critic(g, [data, data])

    logs = model.train_on_batch(*data, return_dict=True)
    assert_close([weights_of(model.matcher), weights_of(model.regularizer)], [new_f, new_g], 1e-5)
    assert_close(logs["loss"], loss(f, seen_by_matcher), 1e-5)
    assert_close(logs["distance"], distance(f, seen_by_matcher, *data), 1e-5)


@pytest.mark.slow
def test_a_compiled_step_keeps_the_order_of_its_updates():
    """Each trace is optimized in an order of its own, so a mistake shows in only some."""

    def weights_after_a_step(run_eagerly):
        model = model_with(critic(), regularizer_weight=3.0)
        model.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.1), run_eagerly=run_eagerly)
        model.train_on_batch(*sample())
        return model.get_weights()

    expected = weights_after_a_step(run_eagerly=True)
    for _ in range(10):
        assert_close(weights_after_a_step(run_eagerly=False), expected, tolerance=1e-6)


@each_mode
def test_the_critic_stays_within_its_clip(fresh):
    model = model_with(critic(), critic_optimizer=keras.optimizers.Adam(1.0))
    for seed in range(5):
        model.train_on_batch(*step_data(seed, fresh))
        assert {np.abs(w).max() for w in model.regularizer.get_weights()} == {np.float32(CLIP)}


@pytest.mark.slow
@each_mode
def test_the_critics_estimate_grows_with_a_known_shift(fresh):
    def estimate(shift):
        model = model_with(critic(), keras.optimizers.SGD(0.0), keras.optimizers.Adam(0.01))
        for seed in range(30):
            model.train_on_batch(*step_data(seed, fresh, shift))
        unseen, *_ = sample(99, shift, pairs=2000)
        return float(model.regularizer(unseen["a"], unseen["b"]))

    none, small, large = map(estimate, (0, 1, 3))
    assert 10 * abs(none) < small < large / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "fresh"),
    [(critic, False), (critic, True), (JensenShannon, False), (MaximumMeanDiscrepancy, False)],
)
def test_a_large_weight_closes_a_planted_gap(make, fresh):
    def gap(weight):
        rate = keras.optimizers.schedules.PolynomialDecay(0.03, 250, 0.0)
        optimizers = keras.optimizers.Adam(rate), keras.optimizers.Adam(0.02)
        model = model_with(make(), *optimizers, regularizer_weight=weight)
        for seed in range(250):
            model.train_on_batch(*step_data(seed, fresh))
        offset = model.matcher.offset.numpy()
        return np.linalg.norm(offset - offset.mean() + [1, -1, 1, -1])  # JSD cannot see the mean.

    assert gap(1000.0) < 0.3
    assert gap(0.0) > 1.5


def test_positives_only_with_no_positive_pair_leaves_the_matching_loss():
    model, (inputs, labels, _) = model_with(critic(), positives_only=True), sample()
    logs = model.train_on_batch(inputs, 0 * labels, return_dict=True)
    assert logs["distance"] == 0 and logs["loss"] == logs["matching_loss"]
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_positives_only_needs_a_positive_class():
    with pytest.raises(ValueError, match="`positives_only` needs"):
        RegularizedMatcher(
            Shifter(), Classification(("a", "b", "c")), critic(), positives_only=True
        )
