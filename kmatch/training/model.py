"""The Keras model that alternates matcher and critic updates (DDR-Match, Algorithm 2)."""

from typing import Any

import keras
from keras import ops

from kmatch import backend
from kmatch.evaluation.tasks import Classification, Task, task_from_dict
from kmatch.layers.layout import Tensor
from kmatch.regularizers.distance import Distance, shares_of
from kmatch.settings.regularizers import WassersteinSettings

Outputs = dict[str, Tensor]
CRITIC_BATCHES = "critic_batches"


@keras.saving.register_keras_serializable("kmatch")
class RegularizedMatcher(keras.Model):
    """Trains `matcher` on `task`'s loss plus `regularizer_weight` times a distance.

    `fit` takes `(inputs, labels)` or `(inputs, labels, weights)`. If the regularizer has a critic,
    each step is followed by `critic_steps` critic updates on the features just computed. If
    `inputs` has such triples under "critic_batches", one update on each precedes the step instead.
    """

    def __init__(
        self,
        matcher: keras.Model,
        task: Task,
        regularizer: Distance | None = None,
        regularizer_weight: float = WassersteinSettings.regularizer_weight,
        positives_only: bool = False,
        critic_steps: int = WassersteinSettings.critic_steps,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if positives_only and isinstance(task, Classification) and task.positive is None:
            raise ValueError(f"`positives_only` needs a `positive_label`. Received: task={task}")
        self.matcher = matcher
        self.task = task
        self.regularizer = regularizer
        self.regularizer_weight = regularizer_weight
        self.positives_only = positives_only
        self.critic_steps = critic_steps
        self.matching_loss = keras.metrics.Mean("matching_loss")
        self.distance = keras.metrics.Mean("distance") if regularizer else None
        self.build()

    def build(self, input_shape: Any = None) -> None:
        if not self.matcher.built:
            self.matcher.build(None)
        if self.regularizer and not self.regularizer.built:
            self.regularizer.build((None, self.matcher.feature_dim))

    @property
    def trainable_weights(self) -> list[keras.Variable]:
        """The matcher's alone: `fit` takes these to be the ones that `optimizer` trains."""
        return self.matcher.trainable_weights

    @property
    def critic_variables(self) -> list[keras.Variable]:
        return self.regularizer.trainable_variables if self.regularizer else []

    def compile(
        self,
        optimizer: Any = "adam",
        critic_optimizer: keras.optimizers.Optimizer | None = None,
        jit_compile: bool = False,
        **kwargs: Any,
    ) -> None:
        super().compile(optimizer, jit_compile=jit_compile, **kwargs)
        self.optimizer.build(self.matcher.trainable_variables)
        if self.critic_variables:
            default_rate = WassersteinSettings.critic_learning_rate
            self.critic_optimizer = critic_optimizer or keras.optimizers.Adam(default_rate)
            self.critic_optimizer.build(self.critic_variables)

    def call(self, inputs: dict[str, Any], training: bool = False) -> Outputs:
        return self.matcher(inputs, training=training)

    def compute_loss(
        self,
        x: Any = None,
        y: Tensor = None,
        y_pred: Any = None,
        sample_weight: Tensor | None = None,
        training: bool = True,
    ) -> Tensor:
        labels, weights = _labels_and_weights(y, sample_weight)
        loss = ops.sum(shares_of(weights) * self.task.losses(labels, y_pred["logits"]))
        self.matching_loss.update_state(loss, ops.sum(weights))
        if self.distance:
            distance = self._distance(y_pred, labels, weights)
            self.distance.update_state(distance, ops.sum(weights))
            loss += self.regularizer_weight * distance
        return loss

    def train_step(self, data: Any) -> dict[str, Tensor]:
        inputs, *targets = keras.utils.unpack_x_y_sample_weight(data)
        inputs = dict(inputs)
        fresh_batches = inputs.pop(CRITIC_BATCHES, ())
        for fresh_inputs, *fresh_targets in fresh_batches:
            self.critic_step(self.matcher(fresh_inputs), *fresh_targets)
        outputs = self.matcher_step(inputs, *targets)
        if self.critic_variables and not fresh_batches:
            for _ in range(self.critic_steps):
                self.critic_step(outputs, *targets)
        return self.get_metrics_result()

    def test_step(self, data: Any) -> dict[str, Tensor]:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        loss = self.compute_loss(inputs, labels, self.matcher(inputs), weights, training=False)
        self._report(loss, labels, weights)
        return self.get_metrics_result()

    def matcher_step(self, inputs: Any, labels: Tensor, weights: Tensor | None = None) -> Outputs:
        """Lowers the loss, with the critic held fixed."""

        def objective() -> tuple[Tensor, tuple[Tensor, Outputs]]:
            outputs = self.matcher(inputs, training=True)
            loss = self.compute_loss(inputs, labels, outputs, weights)
            return loss, (loss, outputs)

        variables = self.matcher.trainable_variables
        gradients, (loss, outputs) = backend.gradients(objective, variables)
        self.optimizer.apply(gradients, variables)
        self._report(loss, labels, weights)
        return _after(loss, outputs)

    def critic_step(self, outputs: Outputs, labels: Tensor, weights: Tensor | None = None) -> None:
        """Raises the distance, with the matcher held fixed. Constraints then clip the critic."""
        labels, weights = _labels_and_weights(labels, weights)

        def objective() -> tuple[Tensor, Tensor]:
            distance = self._distance(outputs, labels, weights)
            return -distance, distance

        gradients, distance = backend.gradients(objective, self.critic_variables)
        self.critic_optimizer.apply(_after(distance, gradients), self.critic_variables)

    def _report(self, loss: Tensor, labels: Tensor, weights: Tensor | None) -> None:
        """Counts a batch by its pairs. Keras would take a packed batch's tokens for its size."""
        pairs = ops.sum(_labels_and_weights(labels, weights)[1])
        next(metric for metric in self.metrics if metric.name == "loss").update_state(loss, pairs)

    def _distance(self, outputs: Outputs, labels: Tensor, weights: Tensor) -> Tensor:
        assert self.regularizer
        if self.positives_only:
            weights = ops.where(self.task.is_positive(labels), weights, 0)
        return self.regularizer(outputs["features_a"], outputs["features_b"], weights)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "matcher": keras.saving.serialize_keras_object(self.matcher),
            "task": self.task.to_dict(),
            "regularizer": keras.saving.serialize_keras_object(self.regularizer),
            "regularizer_weight": self.regularizer_weight,
            "positives_only": self.positives_only,
            "critic_steps": self.critic_steps,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RegularizedMatcher":
        parts = {name: keras.saving.deserialize_keras_object(v) for name, v in config.items()}
        return cls(**{**parts, "task": task_from_dict(config["task"])})

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if config and self.critic_variables:
            config["critic_optimizer"] = keras.optimizers.serialize(self.critic_optimizer)
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))


def _after(scalar: Tensor, tensors: Any) -> Any:
    """`tensors`, in a form that a graph can only compute once it has `scalar`.

    The gradient of the critic's last layer does not depend on that layer's weights. TensorFlow's
    graph optimizer can then lose the order of its steps, and update those weights before they are
    read, so that two runs from one seed differ.
    """
    return keras.tree.map_structure(lambda x: ops.where(ops.isfinite(scalar), x, 0), tensors)


def _labels_and_weights(labels: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    labels = ops.reshape(ops.cast(labels, "float32"), (-1,))
    return labels, ops.ones_like(labels) if weights is None else ops.cast(weights, "float32")
