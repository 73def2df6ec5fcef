"""A regularized matcher trains, stops early and reloads under Keras' own `fit`."""

import keras
import numpy as np
import pytest

from kmatch import backend
from kmatch.data.batching import TrainingBatches
from kmatch.data.shuffling import Shuffled
from kmatch.regularizers import JensenShannon, MaximumMeanDiscrepancy, Wasserstein
from kmatch.training import Classification, Ranking, RegularizedMatcher
from kmatch.training.model import CRITIC_BATCHES
from tests.support.models import (
    as_tokens,
    assert_close,
    dataset,
    packed,
    padded_inputs,
    random_texts,
    reloaded,
    tiny_matcher,
)

A, B = (random_texts(np.random.default_rng(n).integers(1, 12, 30), seed=n) for n in (0, 1))
LABELS = np.arange(30, dtype="float32") % 2


def model_with(make_regularizer, weight=0.1, xla=False, dropout=0.0):
    keras.utils.set_random_seed(0)
    matcher = tiny_matcher("re2", dropout, blocks=1, encoder_layers=1)
    task = Classification(("no", "yes"), "yes")
    model = RegularizedMatcher(matcher, task, make_regularizer(), weight, critic_steps=2)
    model.compile(keras.optimizers.Adam(0.01, epsilon=1e-4), jit_compile=xla)
    return model


def fit(model, steps=6, fresh=False, few_sizes=False):
    rows, framing = np.arange(len(A)), model.matcher.framing
    source = TrainingBatches(
        as_tokens(A, B), {"labels": LABELS}, Shuffled(rows, 4), framing, (0,), few_sizes
    )
    batches = [source[step] for step in range(steps)]
    for step, (inputs, *_) in enumerate(batches if fresh else []):
        inputs[CRITIC_BATCHES] = (source[100 + step],)
    model.fit(dataset(batches), steps_per_epoch=steps, shuffle=False, verbose=0)
    return model


@pytest.fixture(scope="module")
def unregularized():
    return fit(model_with(lambda: None, dropout=0.2)).matcher.get_weights()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "fresh"),
    [
        (Wasserstein, False),
        (Wasserstein, True),
        (JensenShannon, False),
        (MaximumMeanDiscrepancy, False),
    ],
)
def test_a_weight_of_zero_equals_no_regularizer(unregularized, kind, fresh):
    model = fit(model_with(kind, weight=0.0, dropout=0.2), fresh=fresh)
    assert_close(model.matcher.get_weights(), unregularized, tolerance=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("fresh", [False, True])
def test_batches_of_many_sizes_share_a_trace(fresh, monkeypatch):
    model, traces = model_with(Wasserstein), []
    train_step = model.train_step
    monkeypatch.setattr(model, "train_step", lambda data: traces.append(1) or train_step(data))
    fit(model, steps=24, fresh=fresh)
    assert 1 <= len(traces) <= 2
    assert model.optimizer.iterations == 24
    assert model.critic_optimizer.iterations == (24 if fresh else 48)


@pytest.mark.slow
def test_xla_on_few_sizes_trains_like_exact_sizes():
    compiled = fit(model_with(Wasserstein, xla=True), steps=2, few_sizes=True)
    assert compiled.jit_compile
    assert_close(compiled.get_weights(), fit(model_with(Wasserstein), steps=2).get_weights(), 1e-3)


@pytest.mark.slow
def test_early_stopping_restores_the_best_epoch():
    model, inputs = model_with(Wasserstein), padded_inputs(A, B)
    contrary = (inputs, 1 - LABELS)  # So that learning makes validation worse.
    stopping = keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True)
    history = model.fit(
        inputs, LABELS, 10, epochs=30, validation_data=contrary, callbacks=[stopping], verbose=0
    ).history
    names = {"loss", "matching_loss", "distance"}
    assert history.keys() == names | {f"val_{name}" for name in names}
    assert history["loss"][-1] < history["loss"][0] and len(history["loss"]) < 30
    restored = model.evaluate(*contrary, batch_size=10, return_dict=True, verbose=0)
    assert restored["loss"] == pytest.approx(min(history["val_loss"]))


def test_reported_losses_are_means_over_pairs_however_they_are_batched():
    model = model_with(JensenShannon)

    def evaluate(*parts):
        batches = [(packed(model.matcher, A[part], B[part]), LABELS[part]) for part in parts]
        return model.evaluate(dataset(batches), steps=len(parts), return_dict=True, verbose=0)

    assert_close(evaluate(slice(1), slice(1, 4), slice(4, 30)), evaluate(slice(30)), 1e-6)


@pytest.mark.slow
def test_a_keras_file_goes_on_training_where_it_stopped(tmp_path):
    model = fit(model_with(Wasserstein), steps=3)
    loaded = reloaded(model, tmp_path)
    assert loaded.task == model.task
    assert_close(fit(loaded, steps=3).get_weights(), fit(model, steps=3).get_weights(), 1e-6)


@pytest.mark.slow
@pytest.mark.skipif(backend.ALWAYS_XLA, reason="JAX always compiles.")
@pytest.mark.parametrize("is_allowed", [True, False])
def test_without_xla_no_part_of_a_step_is_compiled(is_allowed, monkeypatch):
    monkeypatch.setattr("kmatch.backend.on_tensorflow._WEIGHTS_WORTH_COMPILING", 0)
    model = RegularizedMatcher(tiny_matcher("bert"), Ranking())
    model.compile()
    batch = packed(model.matcher, random_texts([3, 2]), random_texts([2, 4]))
    import tensorflow as tf

    step = tf.function(lambda x: model.learn_from((x, np.array([0.0, 1.0]))), autograph=False)
    batch = keras.tree.map_structure(tf.constant, batch)
    with backend.allowing_xla(is_allowed):
        graph = step.get_concrete_function(batch).graph.as_graph_def()
    assert (b"_XlaMustCompile\x12\x02(\x01" in graph.SerializeToString()) == is_allowed
