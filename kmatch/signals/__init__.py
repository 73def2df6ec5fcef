"""Signals of spelling and numbers, and the linear blend of them with a network's logits.

The arithmetic takes its array module as `xp`: NumPy in training and evaluation, and `keras.ops`
inside an export. Nothing here imports Keras.
"""
