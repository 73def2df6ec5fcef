"""A narrowed encoder, against the whole one that has zeros in place of what it lacks."""

import keras
import pytest
from keras import ops

from kmatch.backbones.narrowed import widened
from kmatch.matchers import BERT
from tests.support.models import ENCODER, FAMILIES, assert_close, packed, random_texts, randomize


@pytest.mark.parametrize("family", ["bert", *FAMILIES])
def test_a_narrowed_encoder_equals_the_whole_one_with_zeros(family):
    encoder = ENCODER | {"num_heads": 3, **FAMILIES.get(family, {})}
    narrowed = encoder | {"kept_heads": [[0, 2], [1]], "kept_units": [5, 9]}
    narrow, whole = BERT(narrowed, [1], [2]), BERT(encoder, [1], [2])
    narrow.build(None)
    whole.build(None)
    weights = {name: v.numpy() for name, v in randomize(narrow).named_weights().items()}
    assert weights["encoder/block_1/query_key_value/kernel"].shape == (12, 12)
    for name, value in widened(weights, narrowed).items():
        whole.named_weights()[name].assign(value)
    batch = packed(whole, random_texts([3, 7]), random_texts([6, 2], seed=1))
    batch = keras.tree.map_structure(ops.convert_to_tensor, batch)
    assert_close(narrow(batch), whole(batch))
