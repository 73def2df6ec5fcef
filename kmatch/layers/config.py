"""This module derives a layer's `get_config` from its constructor's signature."""

import copy
import functools
import inspect
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def config_from_constructor(cls: Class) -> Class:
    """Decorates a Keras class, so that `get_config` includes its constructor's named arguments.

    Whatever the constructor passes on as `*args` or `**kwargs` is left to the base class. Keras'
    own automatic config does not serve here, because it skips models and rejects dtype policies.
    """
    layer: Any = cls
    construct, inherited_config = layer.__init__, layer.get_config
    signature = inspect.signature(construct)
    parameters = list(signature.parameters.values())[1:]
    named = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    @functools.wraps(construct)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        # Going through `vars` keeps Keras from wrapping the dict to track variables in it.
        recorded = vars(self).setdefault("_arguments", {})
        recorded |= {name: copy.copy(bound.arguments[name]) for name in named}

    def get_config(self: Any) -> dict[str, Any]:
        return {**inherited_config(self), **self._arguments}

    vars(__init__)["__signature__"] = signature  # Keras reads it, and does not unwrap functions.
    layer.__init__, layer.get_config = __init__, get_config
    return cls
