"""Builds the compiled model that a run's settings describe."""

from typing import Any

import keras
from keras import ops

from kmatch import matchers, regularizers
from kmatch.data.pairs import LabelSchema
from kmatch.matchers.warm_start import continued_matcher
from kmatch.settings.regularizers import (
    DistanceSettings,
    RegularizerSettings,
    WassersteinSettings,
)
from kmatch.settings.run import Settings
from kmatch.settings.training import TrainingSettings
from kmatch.storage.run import Run
from kmatch.tasks import task_for, task_of
from kmatch.training import resume_points
from kmatch.training.distribution.devices import uses_xla
from kmatch.training.losses import MatchingLoss
from kmatch.training.model import RegularizedMatcher


def assemble(
    settings: Settings, run: Run, schema: LabelSchema, precision: str, total_steps: int
) -> RegularizedMatcher:
    """Returns the matcher with its loss, regularizer and optimizers, ready for `fit`."""
    # The matcher draws its seeds first, so that it starts the same under every regularizer.
    keras.utils.set_random_seed(settings.training.seed)
    task = task_for(schema, settings.training.ranking_queries)
    options = {"num_outputs": task.num_outputs, "dtype": precision, "name": settings.matcher.name}
    matcher = _starting_matcher(settings, run, schema, **options)
    training = settings.training
    teacher_weight = training.teacher_weight if training.teacher else 0.0
    matching = MatchingLoss(training.loss_for(task), teacher_weight)
    model = RegularizedMatcher(
        matcher, task, matching=matching, **_regularization(settings.regularizer)
    )
    critic_optimizer = None
    if isinstance(settings.regularizer, WassersteinSettings):
        critic_optimizer = keras.optimizers.Adam(settings.regularizer.critic_learning_rate)
    optimizer = _optimizer(settings.training, matcher, total_steps)
    model.compile(optimizer, critic_optimizer, jit_compile=uses_xla(settings.training))
    model.running_means = False
    return model


def _starting_matcher(
    settings: Settings, run: Run, schema: LabelSchema, **options: Any
) -> matchers.Matcher:
    """Builds the matcher from a resume point, an earlier run, or its backbone or embeddings."""
    kind = matchers.BY_NAME[settings.matcher.name]
    if config := resume_points.matcher_config(run):  # Its weights are restored later.
        matcher = kind(**config | options)
        matcher.build(None)
        return matcher
    if not settings.training.starting_run:
        return kind.from_settings(settings.matcher, run, schema, **options)
    earlier = Run.at(settings.training.starting_run)
    same_labels = task_for(schema).has_logits_like(task_of(earlier))
    layers = settings.training.kept_layers
    checkpoint = run.narrowed_teacher if settings.training.student_size else earlier.best_checkpoint
    return continued_matcher(checkpoint, settings.matcher, schema, same_labels, layers, **options)


def _regularization(settings: RegularizerSettings) -> dict[str, Any]:
    """Returns the arguments of `RegularizedMatcher` that set up its regularizer."""
    if not isinstance(settings, DistanceSettings):
        return {}
    options: dict[str, Any] = {
        "regularizer": regularizers.BY_NAME[settings.name].from_settings(settings),
        "regularizer_weight": settings.regularizer_weight,
        "regularizer_share": settings.regularizer_share,
        "positives_only": settings.positives_only,
    }
    if isinstance(settings, WassersteinSettings):
        options["critic_steps"] = 0 if settings.epoch_passes else settings.critic_steps
    return options


def _optimizer(
    settings: TrainingSettings, matcher: keras.Model, total_steps: int
) -> keras.optimizers.Optimizer:
    warmup_steps = round(settings.warmup_fraction * total_steps)
    decay_steps = max(total_steps - warmup_steps, 1) if settings.decay == "linear" else None
    averaged_steps = max(settings.average_fraction * total_steps, 1)
    optimizer = keras.optimizers.Adam(
        WarmupThenDecay(settings.learning_rate, warmup_steps, decay_steps),
        weight_decay=settings.weight_decay or None,  # In Keras this makes it AdamW.
        global_clipnorm=settings.clip_norm,
        use_ema=averaged_steps > 1,
        ema_momentum=1 - 1 / averaged_steps,
    )
    optimizer.exclude_from_weight_decay([w for w in matcher.trainable_weights if w.ndim < 2])
    return optimizer


@keras.saving.register_keras_serializable("kmatch")
class WarmupThenDecay(keras.optimizers.schedules.LearningRateSchedule):
    """A learning rate that rises linearly to `peak`, then falls to zero over any `decay_steps`."""

    def __init__(self, peak: float, warmup_steps: int, decay_steps: int | None) -> None:
        self.peak = peak
        self.warmup_steps = warmup_steps
        self.decay_steps = decay_steps

    def __call__(self, step: Any) -> Any:
        step = ops.cast(step, "float32")
        rising = (step + 1) / (self.warmup_steps + 1)
        falling = 1 - (step - self.warmup_steps) / self.decay_steps if self.decay_steps else 1.0
        return self.peak * ops.clip(ops.minimum(rising, falling), 0, 1)

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))
