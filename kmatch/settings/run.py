"""Gathers all of a run's settings, which users give as one flat set of names."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from kmatch.errors import UserError
from kmatch.settings.data import DataSettings
from kmatch.settings.first_release import FIRST_RELEASE
from kmatch.settings.matchers import MATCHERS, MatcherSettings
from kmatch.settings.options import Options, fields_of, option
from kmatch.settings.regularizers import REGULARIZERS, RegularizerSettings
from kmatch.settings.training import TrainingSettings

Group = TypeVar("Group", bound=Options)

# Settings that can name a place on the user's machine.
LOCATIONS = ("embeddings", "backbone", "teacher", "init_from", "unlabelled_file")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelChoice(Options):
    matcher: str = option(
        "re2",
        "What scores a pair. If none is named, train chooses; ingest and sweep take the default.",
        tuple(MATCHERS),
    )
    regularizer: str = option(
        "none",
        "A distance between the two sides' features to add to the loss.",
        REGULARIZERS.keys(),
    )


GROUPS: tuple[type[Options], ...] = (
    DataSettings,
    ModelChoice,
    TrainingSettings,
    *REGULARIZERS.values(),
    *MATCHERS.values(),
)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Holds every setting of one run, sorted into its data, model and training."""

    data: DataSettings
    matcher: MatcherSettings
    regularizer: RegularizerSettings
    training: TrainingSettings
    given: Mapping[str, Any]  # The values that the user or a config gave.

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
        training = select(TrainingSettings, {**matcher.training_defaults, **values})
        if not matcher.has_network and (training.max_steps or not training.blend):
            raise UserError("`matcher=lexical` has no network. Remove `max_steps` and `blend`.")
        data = select(DataSettings, values)
        is_fixed = values.get("regularizer_weight") is not None  # It replaces the default share.
        distance = select(regularizer, {"regularizer_share": None} | values if is_fixed else values)
        return cls(data, select(matcher, values), distance, training, values)

    def __post_init__(self) -> None:
        training = self.training
        if training.unlabelled_file and not training.teacher and self.regularizer.name == "none":
            raise UserError("`unlabelled_file` needs a `teacher` or a `regularizer` to use it.")
        if self.regularizer.epoch_passes and training.devices * training.workers > 1:
            raise UserError("`critic_batches=epoch` runs on one device. Choose shared or fresh.")

    @property
    def name(self) -> str:
        """The name of the shipped config with this matcher and regularizer, such as re2_wd."""
        return f"{self.matcher.name}_{self.regularizer.name}".removesuffix("_none")

    @property
    def is_pretrained(self) -> bool:
        """Whether the whole network starts from trained weights, and so may be good as it is."""
        return bool(self.matcher.tokenizing["backbone"] or self.training.starting_run)

    def flat(self) -> dict[str, Any]:
        """Returns the model's and training's settings in one dict."""
        values = {"matcher": self.matcher.name, "regularizer": self.regularizer.name}
        for group in (self.matcher, self.regularizer, self.training):
            values |= dataclasses.asdict(group)
        del values["checkpoint_seconds"]
        return values


def names(group: type[Options]) -> list[str]:
    return list(fields_of([group]))


def defaults() -> dict[str, Any]:
    return {name: field.default for name, field in fields_of(GROUPS).items()}


def values_before() -> dict[str, Any]:
    """Returns what older runs count as having for each setting added since the first release."""
    fields = fields_of(GROUPS).items()
    return {name: field.metadata["before"] for name, field in fields if name not in FIRST_RELEASE}


def for_fingerprint(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out each newer setting that changes nothing, so that stored fingerprints hold."""
    before = values_before()
    return {name: v for name, v in values.items() if name not in before or v != before[name]}


def select(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Builds `group` from those of `values` that it has a field for."""
    return group(**{name: values[name] for name in names(group) if name in values})


def _why_unused(name: str, choice: ModelChoice) -> str:
    for flag, groups in (("matcher", MATCHERS), ("regularizer", REGULARIZERS)):
        if users := [key for key, group in groups.items() if name in names(group)]:
            return (
                f"`{name}` does not apply to `{flag}={getattr(choice, flag)}`, only to "
                f"{', '.join(users)}. Remove it, or change `{flag}`."
            )
    return f"There is no setting named {name!r}."
