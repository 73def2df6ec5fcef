"""How to train, and how to choose the best checkpoint."""

import dataclasses

from kmatch import tasks
from kmatch.settings.devices import DeviceSettings
from kmatch.settings.losses import LossSettings
from kmatch.settings.options import option

PRECISIONS = ("auto", "float32", "mixed_bfloat16")
RANKING_QUERIES = ("answerable", "mixed", "all")
METRICS = sum((task.metric_names for task in tasks.BY_NAME.values()), ())


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSettings(DeviceSettings, LossSettings):
    seed: int = option(
        0, "Seeds the weights, the order of pairs and dropout.", at_least=0, below=2**31
    )
    epochs: int = option(20, "Passes over train.", at_least=1)
    max_steps: int | None = option(
        None, "End after this many steps, if sooner. 0 keeps the model as it starts.", at_least=0
    )
    batch_size: int = option(64, "Pairs a step, over all devices.", at_least=1)
    learning_rate: float = option(
        1e-3, "The peak learning rate. bert suits its default to the backbone.", above=0
    )
    warmup_fraction: float = option(0.05, "The share of steps that warm up.", at_least=0, below=1)
    decay: str = option("linear", "How the rate falls after warm-up.", ("linear", "none"))
    weight_decay: float = option(0.0, "AdamW's decay of weight matrices.", at_least=0)
    clip_norm: float = option(5.0, "The bound on the gradient's global norm.", above=0)
    average_fraction: float = option(
        0.05,
        "Checkpoints hold a moving average of the weights, over about this share of the steps.",
        at_least=0,
        at_most=1,
    )
    eval_steps: int | None = option(
        None, "Steps between evaluations on dev. By default, an epoch.", at_least=1
    )
    patience: int = option(
        6, "Stop after this many evaluations with no gain. 0 never stops early.", at_least=0
    )
    metric: str | None = option(
        None,
        "The dev metric that chooses the checkpoint. By default accuracy, map or spearman.",
        METRICS,
    )
    ranking_queries: str = option(
        "answerable",
        "The queries that ranking metrics count: those with a right answer, those with a right "
        "and a wrong one, or all.",
        RANKING_QUERIES,
    )
    train_unanswerable: bool = option(False, "Train also on queries with no right answer.")
    precision: str = option("auto", "auto is bfloat16 where the hardware has it.", PRECISIONS)
    checkpoint_seconds: float = option(60.0, "The time between resume points.", at_least=0)
