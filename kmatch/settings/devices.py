"""Where and how the steps run. None of it changes the update, so a run can resume with others."""

import dataclasses
import re

from kmatch.errors import UserError
from kmatch.settings.options import Options, option

STEPS_PER_EXECUTION_ON_GPU = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceSettings(Options):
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
        """How many a batch is cut into."""
        return self.workers * self.devices * self.accumulation_steps

    @property
    def own_parts(self) -> range:
        each = self.parts // self.workers
        return range(self.worker_index * each, (self.worker_index + 1) * each)
