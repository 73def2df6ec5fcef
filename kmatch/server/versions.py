"""Keeping the best version on disk live, as versions come and go."""

import contextlib
import logging
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from kmatch.errors import UserError
from kmatch.memory import release_models

Served = TypeVar("Served")

log = logging.getLogger(__name__)


class Version(NamedTuple):
    """A place to load from. Its `files` tell it from what was there before."""

    location: str
    files: frozenset[tuple[Path, int, int]] = frozenset()  # Each one's size and time of change.


def as_found(folder: Path) -> Version:
    files = set()
    with contextlib.suppress(OSError):  # It is being removed, and will differ at the next look.
        for path in folder.rglob("*"):
            files.add((path, (status := path.stat()).st_size, status.st_ctime_ns))
    return Version(str(folder), frozenset(files))


class Slot(Generic[Served]):
    """Holds what is served under one name: the first version that loads.

    Args:
        name: The name, for the log.
        versions: Returns the versions on disk, best first.
        load: Loads a location and warms it up, or raises an error.

    Attributes:
        live: What `load` returned. Assigning it is the whole of a swap.
        damaged: The versions on disk that failed to load. One is tried again if its files change.
    """

    live: Served

    def __init__(
        self, name: str, versions: Callable[[], list[Version]], load: Callable[[str], Served]
    ) -> None:
        self.name, self._versions, self._load = name, versions, load
        self.damaged: set[Version] = set()
        self._retired: list[weakref.ref[Served]] = []
        *better, last = self._last_seen = versions()
        if not any(map(self._try_version, better)):
            self._go_live(last)  # If this fails too, there is nothing to serve.

    def refresh(self) -> None:
        """Swaps in a better version, or an older one if the live one has gone."""
        earlier, self._last_seen = self._last_seen, self._versions()
        self.damaged = self.damaged.intersection(self._last_seen)
        for version in self._last_seen:
            # A version that has changed since the last look may be half copied, so it waits.
            if version == self._live_version or version not in earlier:
                break
            retiring = weakref.ref(self.live)
            if version not in self.damaged and self._try_version(version):
                self._retired.append(retiring)
                break
        self._free_retired()

    def _try_version(self, version: Version) -> bool:
        try:
            self._go_live(version)
        except Exception as error:  # A damaged file can make a framework raise anything.
            reason = error.message if isinstance(error, UserError) else repr(error)
            log.warning(f"Warning: {version.location} is not served. {reason}")
            self.damaged = self.damaged | {version}
        return version not in self.damaged

    def _go_live(self, version: Version) -> None:
        self.live, self._live_version = self._load(version.location), version
        log.info(f"Serving {self.live} as {self.name!r}.")

    def _free_retired(self) -> None:
        """Frees a version after its last request. Python seldom collects such old cycles itself."""
        in_use = [version for version in self._retired if version() is not None]
        if len(in_use) < len(self._retired):
            self._retired = in_use
            release_models()
