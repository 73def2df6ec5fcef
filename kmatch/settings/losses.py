"""What a matcher learns from: the labels, a teacher, or the weights of an earlier run."""

import dataclasses
import re

from kmatch.errors import UserError
from kmatch.settings.options import Options, option
from kmatch.tasks import Ranking, Task

LOSSES = ("pointwise", "pairwise", "listwise", "in_batch")
TEACHING = ("teacher_weight", "teacher_layers", "unlabelled_file", "mined_pairs")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossSettings(Options):
    loss: str = option(
        "pointwise",
        "pairwise and listwise are for ranking, and in_batch for sbert. auto is listwise for "
        "ranking, else pointwise.",
        (*LOSSES, "auto"),
    )
    list_size: int | None = option(
        None,
        "The most candidates of a query that stay together. By default 16, and 4 for in_batch.",
        at_least=2,
    )
    init_from: str | None = option(None, "A trained run whose model and tokenizer to go on from.")
    teacher: str | None = option(None, "A trained run whose scores to learn.")
    teacher_weight: float = option(
        0.5, "The teacher's share of the loss. The labels have the rest.", above=0, at_most=1
    )
    teacher_layers: str | None = option(
        None, "Start from these of the teacher's transformer layers, as in 0,1,-1. -1 is the last."
    )
    unlabelled_file: str | None = option(None, "More pairs for the teacher to score: path or glob.")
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
            if getattr(self, name) != getattr(LossSettings, name):
                raise UserError(f"`{name}` needs a `teacher`: the folder of a trained run.")
        if self.teacher_layers is not None:
            if not re.fullmatch(r"-?[0-9]{1,3}(,-?[0-9]{1,3})*", self.teacher_layers):
                raise UserError(
                    "`teacher_layers` must be numbers from 0, such as 0,1,-1. "
                    f"Received: {self.teacher_layers!r}."
                )
            if self.init_from:
                raise UserError("Pass either `init_from` or `teacher_layers`, not both.")
        if self.list_size and self.loss == "pointwise":
            raise UserError("`list_size` does not apply to `loss=pointwise`.")

    def loss_for(self, task: Task) -> str:
        """Returns the loss to train with, which for `auto` depends on the task."""
        if self.loss != "auto":
            return self.loss
        return "listwise" if isinstance(task, Ranking) else "pointwise"

    @property
    def starting_run(self) -> str | None:
        return self.teacher if self.teacher_layers else self.init_from

    @property
    def kept_layers(self) -> list[int] | None:
        return list(map(int, self.teacher_layers.split(","))) if self.teacher_layers else None
