"""What every dialect works with: the models and indexes, the limits and the queue."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from http import HTTPStatus
from typing import Any

from kmatch.inference import cuts
from kmatch.server.access import Access
from kmatch.server.answering import ServedIndex
from kmatch.server.batching import THREADS, Batcher, Operation, Row
from kmatch.server.catalog import index_slots, model_slots
from kmatch.server.metrics import Metrics
from kmatch.server.refusal import Refusal
from kmatch.server.served import ServedModel
from kmatch.server.versions import Served, Slot
from kmatch.settings.serve import ServeSettings

log = logging.getLogger(__name__)


class Service:
    """Making one loads the models. It computes only while it is `running`."""

    def __init__(self, settings: ServeSettings, access: Access) -> None:
        self.settings, self.access, self.metrics = settings, access, Metrics()
        self.indexes, self.models = index_slots(settings), model_slots(settings)
        self.batcher = Batcher(settings.max_queue, self.metrics)
        for slot in self.models.values():
            self._measure(slot)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loops = [self._follow_disk(), *(self.batcher.work() for _ in range(THREADS))]
        tasks = list(map(asyncio.create_task, loops))
        # A model warns of cut texts at each call. The log needs that only once.
        first = iter([True])
        cuts.log.addFilter(only_first := lambda _: next(first, False))
        yield
        cuts.log.removeFilter(only_first)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    def model(self, name: str | None, suits: Callable[[ServedModel], object] = bool) -> ServedModel:
        """Returns the live version of `name`, or with no name, the first model that `suits`."""
        if name is not None or not self.models:
            return _live(self.models, name or "", "model")
        models = [slot.live for slot in self.models.values()]
        return next(filter(suits, models), models[0])

    def index(self, name: str) -> ServedIndex:
        return _live(self.indexes, name, "index")

    def require_within_limits(self, count: int, values: Iterable[Any]) -> None:
        """Refuses a request of `count` rows if they are too many, or a text among them too long."""
        most, longest = self.settings.max_texts, self.settings.max_text_length
        if count > most:
            raise Refusal(
                f"A request may hold {most:,} texts or pairs, and this has {count:,}. Split it.",
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            )
        length = max((len(value) for value in values if isinstance(value, str)), default=0)
        if length > longest:
            raise Refusal(
                f"A text may have {longest:,} characters, and one has {length:,}. Shorten it.",
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            )

    async def run(self, operation: Operation, rows: list[Row]) -> list[Any]:
        """Returns each row's result, or refuses at once if the request is past a limit."""
        self.require_within_limits(len(rows), (value for row in rows for value in row))
        return await self.batcher.run(operation, rows, len(rows))

    async def count_tokens(self, served: ServedModel, texts: list[str]) -> int:
        """Counts the tokens of a request that was accepted, so a full queue does not refuse it."""
        return sum(await self.batcher.run(served.count_tokens, [(text,) for text in texts], 0))

    def _measure(self, slot: Slot[ServedModel]) -> None:
        self.metrics.live_version.labels(slot.name).set_function(lambda: slot.live.version)
        self.metrics.damaged_versions.labels(slot.name).set_function(lambda: len(slot.damaged))

    async def _follow_disk(self) -> None:
        slots: list[Slot] = [*self.models.values(), *self.indexes.values()]
        while True:
            await asyncio.sleep(self.settings.poll_seconds)
            for slot in slots:
                try:
                    await asyncio.to_thread(slot.refresh)
                except OSError as error:  # A shared disk may be back at the next look.
                    log.warning(f"Warning: cannot look for versions of {slot.name!r}: {error}")


def _live(slots: Mapping[str, Slot[Served]], name: str, kind: str) -> Served:
    """Looks a name up among those from the command line. It is never read as a path."""
    if name not in slots:
        known = ", ".join(map(repr, slots)) or "none"
        message = f"No {kind} is named {name[:100]!r}. This server has {known}."
        raise Refusal(message, HTTPStatus.NOT_FOUND)
    return slots[name].live
