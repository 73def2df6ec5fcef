"""A model's memory is freed once it has trained, so that a race can try one after another."""

import gc

import keras
import pytest

from kmatch.matchers import Matcher


@pytest.mark.slow
@pytest.mark.parametrize("matcher", ["sbert", "bert"])
def test_no_model_or_weight_outlives_its_run(stage, tiny_flags, tmp_path, matcher):
    import tensorflow as tf

    def alive():
        gc.collect()
        kinds = (Matcher, keras.Variable, tf.Variable)
        return [sum(issubclass(type(each), kind) for each in gc.get_objects()) for kind in kinds]

    before = alive()
    stage("train", **tiny_flags(matcher), folds=2, run_dir=tmp_path)
    assert sum(alive()) - sum(before) < 5
