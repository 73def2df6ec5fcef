"""The Keras model that alternates matcher and critic updates (DDR-Match, Algorithm 2)."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import ops

from kmatch import backend
from kmatch.data.batching import PARTS
from kmatch.layers.layout import Tensor
from kmatch.regularizers.distance import Distance
from kmatch.settings.regularizers import SHARE, WassersteinSettings
from kmatch.tasks import Task, task_from_dict
from kmatch.training.distribution.shards import match_in_parts
from kmatch.training.losses import MatchingLoss, is_labelled

Outputs = dict[str, Tensor]
Targets = dict[str, Tensor]  # For each pair: `labels`, `weights`, and any other field of `y`.
Losses = dict[str, Tensor]
CRITIC_BATCHES = "critic_batches"
_FAINTEST_PULL = 1e-8  # A smaller gradient is rounding noise, which must not be scaled up.


@keras.saving.register_keras_serializable("kmatch")
class RegularizedMatcher(backend.Trainer):
    """Trains `matcher` on `task`'s loss plus a weighted distance between the sides.

    `fit` takes `(inputs, y)` or `(inputs, y, weights)`, where `y` is the labels, or a dict of
    `labels` and the fields that the `matching` loss needs. A batch may come in shards, as
    `TrainingBatches` describes. Only the matcher runs shard by shard: the loss and the critic see
    the whole batch.

    Args:
        matcher: A model that gives `logits`, `features_a` and `features_b`.
        task: What the logits mean, such as `Ranking()`.
        regularizer: The distance between the two sides' features, if any.
        regularizer_weight: A fixed weight for the distance, which the paper calls λ.
        positives_only: Whether to measure the distance on matching pairs alone.
        critic_steps: For a regularizer with a critic, how many updates of it follow each step, on
            that step's features. If `inputs` has batches under "critic_batches", the critic is
            updated once on each of those before the step instead.
        matching: The matching loss. By default, it is the task's loss on each pair.
        regularizer_share: With no fixed weight, each step weights the distance so that its
            gradient on the features is this share of the matching loss's gradient on what the
            matcher's head reads. For a model with no `head_logits`, that is the logits.

    Example:
        >>> from kmatch.matchers import RE2
        >>> from kmatch.regularizers import Wasserstein
        >>> from kmatch.training import Ranking
        >>> matcher = RE2(vocabulary_size=100, embedding_dim=8, hidden_dim=8)
        >>> model = RegularizedMatcher(matcher, Ranking(), Wasserstein())
        >>> model.compile("adam")
    """

    def __init__(
        self,
        matcher: keras.Model,
        task: Task,
        regularizer: Distance | None = None,
        regularizer_weight: float | None = None,
        positives_only: bool = False,
        critic_steps: int = WassersteinSettings.critic_steps,
        matching: MatchingLoss | None = None,
        regularizer_share: float = SHARE,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if positives_only and not task.scores_a_match:
            raise ValueError(f"`positives_only` needs a `positive_label`. Received: task={task}")
        self.matcher = matcher
        self.task = task
        self.matching = matching or MatchingLoss()
        self.regularizer = regularizer
        self.regularizer_weight = regularizer_weight
        self.regularizer_share = regularizer_share
        self.positives_only = positives_only
        self.critic_steps = critic_steps
        self.matching_loss = keras.metrics.Mean("matching_loss")
        self.distance = keras.metrics.Mean("distance") if regularizer else None
        self.running_means = True  # If False, `fit` logs each step's own losses.
        self.traces = 0  # How often the step has been traced.
        self.build()

    def build(self, input_shape: Any = None) -> None:
        if not self.matcher.built:
            self.matcher.build(None)
        if self.regularizer and not self.regularizer.built:
            self.regularizer.build((None, self.matcher.feature_dim))

    @property
    def trainable_weights(self) -> list[keras.Variable]:
        """Only the matcher's weights, since `fit` expects `optimizer` to train all of these."""
        return self.matcher.trainable_weights

    @property
    def non_trainable_variables(self) -> list[keras.Variable]:
        """Includes the critic's optimizer, since JAX's `fit` keeps no other state across steps."""
        optimizer = getattr(self, "critic_optimizer", None)
        return [*super().non_trainable_variables, *(optimizer.variables if optimizer else [])]

    @property
    def critic_variables(self) -> list[keras.Variable]:
        return self.regularizer.trainable_variables if self.regularizer else []

    def compile(
        self,
        optimizer: Any = "adam",
        critic_optimizer: keras.optimizers.Optimizer | None = None,
        jit_compile: bool = backend.ALWAYS_XLA,
        **kwargs: Any,
    ) -> None:
        super().compile(optimizer, jit_compile=jit_compile, **kwargs)
        self.optimizer.build(self.matcher.trainable_variables)
        if self.critic_variables:
            default_rate = WassersteinSettings.critic_learning_rate
            self.critic_optimizer = critic_optimizer or keras.optimizers.Adam(default_rate)
            self.critic_optimizer.build(self.critic_variables)

    @contextlib.contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """Within this, the weights hold the optimizer's moving averages, if it keeps any."""
        variables = self.matcher.trainable_variables if self.optimizer.use_ema else []
        current = [variable.numpy() for variable in variables]
        self.optimizer.finalize_variable_values(variables)
        yield
        for variable, value in zip(variables, current, strict=True):
            variable.assign(value)

    def call(self, inputs: dict[str, Any], training: bool = False) -> Outputs:
        if PARTS in inputs:  # This happens only as `fit` builds the model. One shard is enough.
            # On TensorFlow it passes the mean of the devices' batches, so indices come as floats.
            inputs = keras.tree.map_structure(lambda x: ops.cast(x[0], "int32"), inputs[PARTS])
        return self.matcher(inputs, training=training)

    def learn_from(self, data: Any) -> Losses:
        """Runs one step of `fit`, which updates the matcher and any critic."""
        self.traces += 1
        inputs, targets = _unpack(data)
        fresh_batches = inputs.pop(CRITIC_BATCHES, ())
        for fresh_inputs, fresh_targets in map(_unpack, fresh_batches):
            self.critic_step(self._match(fresh_inputs), fresh_targets)
        outputs, losses = self.matcher_step(inputs, targets)
        if self.critic_variables and not fresh_batches:
            for _ in range(self.critic_steps):
                self.critic_step(outputs, targets)
        return self._report(losses, targets)

    def measure(self, data: Any) -> Losses:
        """Runs one step of `evaluate`, which updates nothing."""
        inputs, targets = _unpack(data)
        return self._report(self.losses_of(self._match(inputs), targets), targets)

    def matcher_step(self, inputs: Any, targets: Targets) -> tuple[Outputs, Losses]:
        """Lowers the loss, with the critic held fixed."""

        def objective() -> tuple[Tensor, tuple[Outputs, Losses]]:
            outputs = self._match(inputs, training=True)
            losses = self.losses_of(outputs, targets)
            return losses["loss"], (outputs, losses)

        variables = self.matcher.trainable_variables
        gradients, (outputs, losses) = backend.gradients(objective, variables, self.variables)
        backend.update(self.optimizer, gradients, variables)
        return _after(losses["loss"], outputs), losses

    def critic_step(self, outputs: Outputs, targets: Targets) -> None:
        """Raises the distance, with the matcher held fixed. Constraints then clip the critic."""

        def objective() -> tuple[Tensor, Tensor]:
            distance = self._distance(outputs, targets)
            return -distance, distance

        gradients, distance = backend.gradients(objective, self.critic_variables, self.variables)
        self.critic_optimizer.apply(_after(distance, gradients), self.critic_variables)

    def losses_of(self, outputs: Outputs, targets: Targets) -> Losses:
        """Returns the batch's `loss` and its terms. Pairs of weight 0 are only filler."""
        matching_loss = self.matching(self.task, outputs, targets)
        if not self.regularizer:
            return {"loss": matching_loss, "matching_loss": matching_loss}
        distance = self._distance(outputs, targets)
        weight = self._weight_of_distance(outputs, targets)
        terms = {"matching_loss": matching_loss, "distance": distance, "regularizer_weight": weight}
        return {"loss": matching_loss + weight * distance, **terms}

    def _weight_of_distance(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Returns the fixed weight, or else the one that gives the distance its share of the pull.

        The result is a constant, through which no gradient flows.
        """
        if self.regularizer_weight is not None:
            return ops.convert_to_tensor(self.regularizer_weight, "float32")
        has_head = "head_input" in outputs

        def distance(a: Tensor, b: Tensor) -> Tensor:
            return self._distance({"features_a": a, "features_b": b}, targets)

        def matching_loss(read: Tensor, a: Tensor, b: Tensor) -> Tensor:
            logits = self.matcher.head_logits(read) if has_head else read
            own = {"logits": logits, "features_a": a, "features_b": b}
            return self.matching(self.task, own, targets)

        features = outputs["features_a"], outputs["features_b"]
        read = outputs["head_input" if has_head else "logits"]
        wanted = self.regularizer_share * _norm(backend.slopes(matching_loss, read, *features))
        return wanted / ops.maximum(_norm(backend.slopes(distance, *features)), _FAINTEST_PULL)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Tensor | None = None,
        training: bool = True,
    ) -> Tensor:
        return self.losses_of(y_pred, as_targets(y, sample_weight))["loss"]

    def _match(self, inputs: dict[str, Any], training: bool = False) -> Outputs:
        if PARTS in inputs:
            return match_in_parts(self.matcher, inputs[PARTS], training)
        return self.matcher(inputs, training=training)

    def _distance(self, outputs: Outputs, targets: Targets) -> Tensor:
        assert self.regularizer
        weights = targets["weights"]
        if self.positives_only:
            is_positive = self.task.is_positive(targets["labels"])
            weights = ops.where(is_positive, weights * is_labelled(targets), 0)
        return self.regularizer(outputs["features_a"], outputs["features_b"], weights)

    def _report(self, losses: Losses, targets: Targets) -> Losses:
        """Returns the losses to log, weighted by pairs. Keras would weight them by tokens."""
        if not self.running_means:
            return losses
        for metric in self.metrics:
            if metric.name in losses:
                metric.update_state(losses[metric.name], ops.sum(targets["weights"]))
        return self.get_metrics_result()

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "matcher": keras.saving.serialize_keras_object(self.matcher),
            "task": self.task.to_dict(),
            "regularizer": keras.saving.serialize_keras_object(self.regularizer),
            "regularizer_weight": self.regularizer_weight,
            "regularizer_share": self.regularizer_share,
            "positives_only": self.positives_only,
            "critic_steps": self.critic_steps,
            "matching": dataclasses.asdict(self.matching),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RegularizedMatcher":
        parts = {name: keras.saving.deserialize_keras_object(v) for name, v in config.items()}
        parts["task"] = task_from_dict(config["task"])
        parts["matching"] = MatchingLoss(**config["matching"])
        return cls(**parts)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if config and self.critic_variables:
            config["critic_optimizer"] = keras.optimizers.serialize(self.critic_optimizer)
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))


def _norm(tensors: Sequence[Tensor]) -> Tensor:
    return ops.sqrt(sum(ops.sum(ops.square(tensor)) for tensor in tensors))


def _after(scalar: Tensor, tensors: Any) -> Any:
    """Returns `tensors` in a form that a graph can compute only after it has computed `scalar`.

    The gradient of the critic's last layer does not depend on that layer's weights. TensorFlow's
    graph optimizer can then lose the order of its steps, and update those weights before they are
    read, so that two runs from one seed differ.
    """
    return keras.tree.map_structure(lambda x: ops.where(ops.isfinite(scalar), x, 0), tensors)


def _unpack(data: Any) -> tuple[dict[str, Any], Targets]:
    inputs, y, weights = keras.utils.unpack_x_y_sample_weight(data)
    if PARTS in inputs:
        y, weights = backend.gathered((y, weights))
    return dict(inputs), as_targets(y, weights)


def as_targets(y: Any, weights: Tensor | None = None) -> Targets:
    """Brings the `y` and sample weights of `fit` into the one form that the losses read."""
    fields = dict(y) if isinstance(y, dict) else {"labels": y}
    labels = ops.reshape(ops.cast(fields["labels"], "float32"), (-1,))
    weights = ops.ones_like(labels) if weights is None else ops.cast(weights, "float32")
    return fields | {"labels": labels, "weights": weights}
