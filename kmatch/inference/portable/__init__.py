"""Portable models, which run on ONNX Runtime and need no TensorFlow.

`runtime` scores with `reader`, `network` and `exits`. `conversion` makes a model from Keras layers
with `tracing`, `fusing` and `quantizing`, and only those four need a full install.
"""
