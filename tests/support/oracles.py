"""The papers' formulas as plain NumPy loops, in float64, one unpadded text at a time.

`w` maps a weight's name to its value, and a text is `[length, dim]`.
"""

import itertools
import math

import numpy as np


def within(w, scope):
    prefix = f"{scope}/"
    return {name.removeprefix(prefix): w[name] for name in w if name.startswith(prefix)}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    exponentials = np.exp(x - np.max(x, axis=0))
    return exponentials / exponentials.sum(axis=0)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def cosine(u, v):
    return u @ v / (np.linalg.norm(u) * np.linalg.norm(v))


def dense(w, x):
    return x @ w["kernel"] + w.get("bias", 0)


def feed_forward(w, x):
    for index in range(len(w) // 2):
        x = np.maximum(dense(within(w, f"layer_{index}"), x), 0)
    return x


def normalized_dense(w, x, activation=gelu):
    columns = [
        g * v / np.linalg.norm(v) for g, v in zip(w["length"], w["direction"].T, strict=True)
    ]
    return activation(x @ np.stack(columns, axis=1) + w["bias"])


def conv_encoder(w, text):
    for index in range(len(w) // 3):
        layer = within(w, f"convolution_{index}")
        size = len(layer["direction"]) // text.shape[1]
        framed = np.pad(text, [(size // 2, size // 2), (0, 0)])
        windows = [framed[start : start + size].ravel() for start in range(len(text))]
        text = normalized_dense(layer, np.reshape(windows, (len(text), len(layer["direction"]))))
    return text


def alignment(w, a, b, keys_a=None, keys_b=None):
    def attend(queries, keys, values):
        attended = np.zeros((len(queries), values.shape[1]))
        for index, query in enumerate(queries if len(keys) else []):
            attended[index] = softmax(np.array([w["scale"] * query @ key for key in keys])) @ values
        return attended

    keys_a, keys_b = (a, b) if keys_a is None else (keys_a, keys_b)
    return attend(keys_a, keys_b, b), attend(keys_b, keys_a, a)


def fusion(w, x, aligned):
    views = {"side_by_side": aligned, "difference": x - aligned, "product": x * aligned}
    compared = [normalized_dense(within(w, name), np.hstack([x, views[name]])) for name in views]
    return normalized_dense(within(w, "merge"), np.hstack(compared))


def pair_head(w, u, v, features):
    extra = {"simple": [], "full": [u - v, u * v], "symmetric": [abs(u - v), u * v]}[features]
    hidden = normalized_dense(within(w, "hidden"), np.hstack([u, v, *extra]))
    return normalized_dense(within(w, "logits"), hidden, activation=lambda x: x)


def spatial_gru(w, signals):
    """`[height, width, channels]` to `[height, width, units]`."""
    height, width, _ = signals.shape
    units = w["candidate_kernel"].shape[1]
    h = np.zeros((height + 1, width + 1, units))  # Row 0 and column 0 are outside the grid.
    for i, j in itertools.product(range(height), range(width)):
        left, top, diagonal = h[i + 1, j], h[i, j + 1], h[i, j]
        neighbours = np.hstack([left, top, diagonal])
        from_input = dense(w, signals[i, j]).reshape(8, units)
        gates = from_input[:7] + (neighbours @ w["gate_kernel"]).reshape(7, units)
        reset = sigmoid(gates[:3]).ravel()
        z_left, z_top, z_diagonal, z_input = softmax(gates[3:])
        new = np.tanh(from_input[7] + (reset * neighbours) @ w["candidate_kernel"])
        h[i + 1, j + 1] = z_left * left + z_top * top + z_diagonal * diagonal + z_input * new
    return h[1:, 1:]


def k_max(values, k):
    channels = values.reshape(-1, values.shape[-1]).T
    return np.transpose([(sorted(channel, reverse=True) + [0] * k)[:k] for channel in channels])


def simple_rnn(w, text):
    states = np.zeros((len(text) + 1, len(w["bias"])))
    for t, x in enumerate(text):
        states[t + 1] = np.tanh(dense(w, x) + states[t] @ w["recurrent_kernel"])
    return states[1:]


def lstm(w, text):
    states = np.zeros((len(text) + 1, len(w["recurrent_kernel"])))
    memory = 0
    for t, x in enumerate(text):
        i, f, new, o = np.split(dense(w, x) + states[t] @ w["recurrent_kernel"], 4)
        memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(new)
        states[t + 1] = sigmoid(o) * np.tanh(memory)
    return states[1:]


def jensen_shannon(a, b):
    def divergence(p, q):
        mixture = (p + q) / 2
        return (np.sum(p * np.log(p / mixture)) + np.sum(q * np.log(q / mixture))) / 2

    return np.mean([divergence(softmax(u), softmax(v)) for u, v in zip(a, b, strict=True)])


def median_distance(a, b):
    distances = sorted(math.dist(u, v) for u, v in itertools.combinations([*a, *b], 2))
    return distances[(len(distances) - 1) // 2]


def mmd(a, b, bandwidth):
    def mean_kernel(xs, ys):
        squared = np.array([math.dist(x, y) ** 2 for x in xs for y in ys])
        return np.mean(np.exp(-squared / (2 * bandwidth**2)))

    return mean_kernel(a, a) - 2 * mean_kernel(a, b) + mean_kernel(b, b)


def wasserstein(w, a, b):
    def critic(x):
        return dense(within(w, "value"), np.maximum(dense(within(w, "hidden"), x), 0))

    return np.mean([critic(u) for u in a]) - np.mean([critic(v) for v in b])


def numerical_gradient(function, x, step=1e-6):
    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        nudge = np.zeros(x.shape)
        nudge[index] = step
        gradient[index] = (function(x + nudge) - function(x - nudge)) / (2 * step)
    return gradient
