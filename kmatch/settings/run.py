"""All of a run's settings, from one flat set of names."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from kmatch.errors import UserError
from kmatch.settings.data import DataSettings
from kmatch.settings.first_release import FIRST_RELEASE
from kmatch.settings.matchers import MATCHERS, MatcherSettings
from kmatch.settings.options import Options, option
from kmatch.settings.regularizers import REGULARIZERS, RegularizerSettings
from kmatch.settings.training import TrainingSettings

Group = TypeVar("Group", bound=Options)

# Settings that can name a place on the user's machine.
LOCATIONS = ("embeddings", "backbone", "teacher", "init_from", "unlabelled_file")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelChoice(Options):
    matcher: str = option("re2", "The network that scores a pair.", tuple(MATCHERS))
    regularizer: str = option("none", "The distance between the sides.", REGULARIZERS.keys())


GROUPS: tuple[type[Options], ...] = (
    DataSettings,
    ModelChoice,
    TrainingSettings,
    *REGULARIZERS.values(),
    *MATCHERS.values(),
)


@dataclasses.dataclass(frozen=True)
class Settings:
    data: DataSettings
    matcher: MatcherSettings
    regularizer: RegularizerSettings
    training: TrainingSettings
    given: Mapping[str, Any]  # What was not left to its default.

    @classmethod
    def of(cls, typed: Mapping[str, Any], inherited: Mapping[str, Any] | None = None) -> Self:
        """Sorts values into their groups.

        A `typed` value that the chosen model has no use for is an error. An `inherited` one, from
        a config, is not: the model may have been changed since.
        """
        values = {**(inherited or {}), **typed}
        choice = select(ModelChoice, values)
        matcher, regularizer = MATCHERS[choice.matcher], REGULARIZERS[choice.regularizer]
        used = (DataSettings, ModelChoice, TrainingSettings, matcher, regularizer)
        for name in typed:
            if not any(name in names(group) for group in used):
                raise UserError(_why_unused(name, choice))
        return cls(
            select(DataSettings, values),
            select(matcher, values),
            select(regularizer, values),
            select(TrainingSettings, {**matcher.training_defaults, **values}),
            values,
        )

    @property
    def name(self) -> str:
        """The name of the config with this matcher and regularizer."""
        return f"{self.matcher.name}_{self.regularizer.name}".removesuffix("_none")

    def flat(self) -> dict[str, Any]:
        """Every setting, other than the data's, that shapes the trained model."""
        values = {"matcher": self.matcher.name, "regularizer": self.regularizer.name}
        for group in (self.matcher, self.regularizer, self.training):
            values |= dataclasses.asdict(group)
        del values["checkpoint_seconds"]
        return values


def names(group: type[Options]) -> list[str]:
    return [field.name for field in dataclasses.fields(group)]


def defaults() -> dict[str, Any]:
    return {field.name: field.default for group in GROUPS for field in dataclasses.fields(group)}


def values_before() -> dict[str, Any]:
    """For each setting newer than the first release, the value that older runs count as having."""
    fields = (field for group in GROUPS for field in dataclasses.fields(group))
    return {f.name: f.metadata["before"] for f in fields if f.name not in FIRST_RELEASE}


def for_fingerprint(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out each newer setting that changes nothing, so that stored fingerprints hold."""
    before = values_before()
    return {name: v for name, v in values.items() if name not in before or v != before[name]}


def select(group: type[Group], values: Mapping[str, Any]) -> Group:
    return group(**{name: values[name] for name in names(group) if name in values})


def _why_unused(name: str, choice: ModelChoice) -> str:
    for flag, groups in (("matcher", MATCHERS), ("regularizer", REGULARIZERS)):
        if users := [key for key, group in groups.items() if name in names(group)]:
            return (
                f"`{name}` does not apply to `{flag}={getattr(choice, flag)}`, only to "
                f"{', '.join(users)}. Remove it, or change `{flag}`."
            )
    return f"There is no setting named {name!r}."
