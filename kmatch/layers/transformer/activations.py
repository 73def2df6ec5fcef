"""This module holds the activations of pretrained transformers and of their heads."""

import functools
from collections.abc import Callable

from keras import ops

from kmatch import backend
from kmatch.layers.layout import Tensor

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    # This is `ops.gelu`, which TensorFlow would compute with an op that ONNX lacks.
    "gelu": lambda inputs: inputs * (ops.erf(inputs / 2**0.5) + 1) * 0.5,
    "gelu_tanh": functools.partial(ops.gelu, approximate=True),
    "linear": lambda inputs: inputs,
    "relu": ops.relu,
    "sigmoid": ops.sigmoid,
    "silu": ops.silu,
    "tanh": ops.tanh,
}


def activate(inputs: Tensor, name: str, gated: bool, training: bool) -> Tensor:
    """Applies an activation. If `gated`, the second half of the last axis multiplies the first."""
    return (_fused if training else _plain)(name, gated)(inputs)


def _plain(name: str, gated: bool) -> Callable[[Tensor], Tensor]:
    def with_gate(inputs: Tensor) -> Tensor:
        values, gates = ops.split(inputs, 2, axis=-1)
        return ACTIVATIONS[name](values) * gates

    return with_gate if gated else ACTIVATIONS[name]


@functools.cache
def _fused(name: str, gated: bool) -> Callable[[Tensor], Tensor]:
    """Returns the activation as one compiled kernel that computes in float32."""
    function = _plain(name, gated)
    return backend.fused(lambda x: ops.cast(function(ops.cast(x, "float32")), x.dtype))
