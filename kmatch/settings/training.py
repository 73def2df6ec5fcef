"""The settings of training: its devices, its loss, its schedule and its choice of checkpoint."""

import dataclasses
import re

from kmatch import tasks
from kmatch.errors import UserError
from kmatch.settings.options import Options, option
from kmatch.tasks import Ranking, Task
from kmatch.tasks.decision import Decision

STEPS_PER_EXECUTION_ON_GPU = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceSettings(Options):
    """Says where the steps run. It never changes the model, so it may differ on resuming."""

    devices: int = option(1, "How many GPUs of each machine share a batch.", at_least=1)
    accumulation_steps: int = option(
        1, "Each device takes its share of a batch in this many turns, to save memory.", at_least=1
    )
    xla: bool | None = option(
        None, "Compile the step with XLA, for a few fixed sizes. By default on JAX and on one GPU."
    )
    steps_per_execution: int | None = option(
        None,
        "The most steps to queue before waiting for their losses. By default "
        f"{STEPS_PER_EXECUTION_ON_GPU} on a GPU, else 1.",
        at_least=1,
    )
    workers: int = option(1, "How many machines share a batch. Needs JAX.", at_least=1)
    worker_index: int = option(0, "Which of the workers this is. Only 0 writes.", at_least=0)
    coordinator: str | None = option(None, "HOST:PORT, at which worker 0 waits for the others.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.worker_index >= self.workers:
            raise UserError(
                f"`worker_index` must be below `workers`, which is {self.workers}. "
                f"Received: {self.worker_index}."
            )
        if self.workers == 1 and self.coordinator:
            raise UserError("`coordinator` applies only to several `workers`.")
        address = re.fullmatch(r"\S+:([0-9]{1,5})", self.coordinator or "")
        if self.workers > 1 and not (address and 0 < int(address[1]) < 2**16):
            raise UserError(
                "`workers` needs `coordinator=HOST:PORT`: worker 0's address and a free port on "
                f"it. Received: {self.coordinator!r}."
            )

    @property
    def parts(self) -> int:
        """The number of shards that each batch is cut into."""
        return self.workers * self.devices * self.accumulation_steps

    @property
    def own_parts(self) -> range:
        """The numbers of the shards that this worker computes."""
        each = self.parts // self.workers
        return range(self.worker_index * each, (self.worker_index + 1) * each)


LOSSES = ("pointwise", "pairwise", "listwise", "in_batch")

INT8 = "int8"
PRECISIONS = ("auto", "float32", "mixed_bfloat16")
SCORING_PRECISIONS = (*PRECISIONS, INT8)

TEACHING = ("teacher_weight", "teacher_precision", "teacher_layers", "student_size", "mined_pairs")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossSettings(Options):
    """Says what a matcher learns from: the labels, a teacher, or an earlier run's weights."""

    loss: str = option(
        "pointwise",
        "The matching loss. pairwise and listwise are for ranking, and in_batch is for sbert. "
        "auto is listwise for ranking, and otherwise pointwise.",
        (*LOSSES, "auto"),
    )
    list_size: int | None = option(
        None,
        "The most candidates of one query in a batch. By default 16, and 4 for in_batch.",
        at_least=2,
    )
    init_from: str | None = option(None, "A trained run to start from, with its tokenizer.")
    teacher: str | None = option(None, "A trained run whose scores to distil.")
    teacher_weight: float = option(
        0.5, "The teacher's share of the loss. The labels have the rest.", above=0, at_most=1
    )
    teacher_precision: str | None = option(
        None, "The precision of the teacher's scoring. By default, training's.", SCORING_PRECISIONS
    )
    teacher_layers: str | None = option(
        None, "Start from these of the teacher's transformer layers, as in 0,1,-1. -1 is the last."
    )
    student_size: float | None = option(
        None,
        "Start from the teacher, with its layers narrowed to the work of this many whole ones.",
        above=0,
    )
    unlabelled_file: str | None = option(
        None, "More pairs, for the teacher to score or the regularizer to measure: path or glob."
    )
    mined_pairs: int = option(
        0,
        "Pair each text_a with this many more of train's text_b, by BM25, for the teacher.",
        at_least=0,
        at_most=1000,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("teacher", "init_from", "unlabelled_file"):
            if getattr(self, name) == "":
                raise UserError(f"`{name}` is empty. Pass a path, or leave the flag out.")
        for name in () if self.teacher else TEACHING:
            if self.is_changed(name):
                raise UserError(f"`{name}` needs a `teacher`: the folder of a trained run.")
        layers = self.teacher_layers
        if layers is not None and not re.fullmatch(r"-?[0-9]{1,3}(,-?[0-9]{1,3})*", layers):
            raise UserError(
                f"`teacher_layers` must be numbers from 0, such as 0,1,-1. Received: {layers!r}."
            )
        self.require_not_both("init_from", "teacher_layers")
        self.require_not_both("init_from", "student_size")
        if self.list_size and self.loss == "pointwise":
            raise UserError("`list_size` does not apply to `loss=pointwise`.")

    def loss_for(self, task: Task) -> str:
        """Returns the loss to train with, which for `auto` depends on the task."""
        if self.loss != "auto":
            return self.loss
        return "listwise" if isinstance(task, Ranking) else "pointwise"

    @property
    def has_extra_pairs(self) -> bool:
        """Whether training reads the run's `teaching` pairs, which add to those of train."""
        return bool(self.teacher or self.unlabelled_file)

    @property
    def starting_run(self) -> str | None:
        """The run whose weights this one starts from, if any."""
        return self.teacher if self.teacher_layers or self.student_size else self.init_from

    @property
    def kept_layers(self) -> list[int] | None:
        """The teacher's layers that the student starts from, if any."""
        return list(map(int, self.teacher_layers.split(","))) if self.teacher_layers else None


RANKING_QUERIES = ("answerable", "mixed", "all")

METRICS = sum((task.metric_names for task in tasks.BY_NAME.values()), ())


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSettings(DeviceSettings, LossSettings):
    """Says how long and how fast to train, and how to choose the best checkpoint."""

    seed: int = option(
        0, "Seeds the weights, the order of pairs and dropout.", at_least=0, below=2**31
    )
    epochs: int = option(20, "The number of passes over the training pairs.", at_least=1)
    max_steps: int | None = option(
        None, "End after this many steps, if sooner. 0 keeps the model as it starts.", at_least=0
    )
    batch_size: int = option(64, "The pairs in one step, over all devices.", at_least=1)
    learning_rate: float = option(
        1e-3, "The peak learning rate. For bert, the default depends on the backbone.", above=0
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
        "The metric that chooses the checkpoint and the threshold. By default map for ranking, "
        "spearman for regression, f1 if matches are rare, and otherwise accuracy.",
        METRICS,
    )
    min_precision: float | None = option(
        None, "With two classes, set the threshold for this precision.", above=0, at_most=1
    )
    min_recall: float | None = option(
        None, "With two classes, set the threshold for this recall.", above=0, at_most=1
    )
    blend: bool = option(False, "Blend the matcher's score with signals of spelling and numbers.")
    folds: int | None = option(
        None,
        "Choose the checkpoint, the threshold and any blend by cross-validation in this many "
        "folds, or with 0 on dev. By default 3 if dev is too small for that.",
        at_least=0,
        at_most=20,
    )
    ranking_queries: str = option(
        "answerable",
        "The queries that ranking metrics count: those with a right answer, those with a right "
        "and a wrong one, or all.",
        RANKING_QUERIES,
    )
    train_unanswerable: bool = option(False, "Train also on queries with no right answer.")
    precision: str = option(
        "auto", "The precision to train in. auto is bfloat16 where the hardware has it.", PRECISIONS
    )
    checkpoint_seconds: float = option(60.0, "The time between resume points.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_not_both("min_precision", "min_recall")
        if self.folds == 1:
            raise UserError("`folds` must be 0, or at least 2. Received: 1.")
        if self.folds and (self.teacher or self.workers > 1):
            raise UserError("`folds` cannot go with a `teacher` or with several `workers`.")

    def decision(self, metric: str) -> Decision:
        """Returns what the threshold is to be chosen for, given the run's metric."""
        return Decision(metric, self.min_precision, self.min_recall)
