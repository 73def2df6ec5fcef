"""From the flags that say what to serve, to a slot for each name."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path

from kmatch.errors import UserError
from kmatch.inference.sources import find_model
from kmatch.server.answering import ServedIndex
from kmatch.server.served import ServedModel
from kmatch.server.versions import Slot, Version, as_found
from kmatch.settings.serve import ServeSettings
from kmatch.storage import exports, indexes
from kmatch.storage.run import Run

_NAMED = re.compile(r"([\w.-]+)=(.+)", re.ASCII)


def model_slots(settings: ServeSettings) -> dict[str, Slot[ServedModel]]:
    """Loads each model, once it has seen that they all exist."""
    locations = _by_name(settings.model, "model")
    followed = {name for name, location in locations.items() if _holds_versions(location)}
    for name in locations.keys() - followed:
        find_model(locations[name])
    return {
        name: Slot(
            name,
            functools.partial(_versions_in if name in followed else _only, location),
            functools.partial(ServedModel, name, settings=settings),
        )
        for name, location in locations.items()
    }


def index_slots(settings: ServeSettings) -> dict[str, Slot[ServedIndex]]:
    """Opens each index. One that is saved again counts as a new version."""
    locations = _by_name(settings.index_dir, "index_dir")
    for location in locations.values():
        if not indexes.is_index(Path(location).expanduser()):
            raise UserError(f"`index_dir={location}` holds no index. Save one there with rank.")
    load = functools.partial(ServedIndex, settings=settings)
    return {
        name: Slot(name, functools.partial(_as_saved, location), load)
        for name, location in locations.items()
    }


def _by_name(values: Iterable[str], setting: str) -> dict[str, str]:
    """Returns the location in each value, by the name before its `=` or else by its folder's."""
    locations: dict[str, str] = {}
    for value in values:
        path = Path(value).expanduser().absolute()
        name, location = exports.served_name(path.parent if _is_version(path) else path), value
        if (named := _NAMED.fullmatch(value)) and not path.exists():
            name, location = named.groups()
        if name in locations:
            raise UserError(
                f"Both {locations[name]} and {location} would be served as {name!r}. Give one "
                f"another name, as in `{setting}=other={location}`."
            )
        locations[name] = location
    return locations


def _is_version(path: Path) -> bool:
    return exports.is_numbered(path) and not Run(path).has_data


def _holds_versions(location: str) -> bool:
    folder = Path(location).expanduser()
    return any(map(_is_version, exports.versions(folder))) and not Run(folder).has_data


def _versions_in(location: str) -> list[Version]:
    return list(map(as_found, exports.versions(Path(location).expanduser())))


def _as_saved(location: str) -> list[Version]:
    return [as_found(Path(location).expanduser())]


def _only(location: str) -> list[Version]:
    return [Version(location)]
