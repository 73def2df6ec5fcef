"""Runs the race on a run's data, and turns its outcome into the flags of one ordinary run."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from kmatch.choice.candidates import Flags, allows_lexical, suitable_networks
from kmatch.choice.race import Entry, Race, with_given
from kmatch.choice.sample import write_sample
from kmatch.choice.work import LIMITS, Effort
from kmatch.data.folds import FOLDS
from kmatch.data.languages import languages_of
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.errors import UserError
from kmatch.settings.data import DataSettings
from kmatch.settings.run import Settings, names
from kmatch.settings.stages import EFFORTS
from kmatch.settings.training import DeviceSettings, TrainingSettings
from kmatch.storage.metadata import Choice
from kmatch.storage.run import Run
from kmatch.tasks import Task, task_for
from kmatch.training.examples import has_usable_label

_DOCUMENT_BYTES = 400  # On average, a text of this size is more than a sentence or two.

log = logging.getLogger(__name__)


def choose_model(data: Run, given: Mapping[str, Any], effort: str) -> Choice:
    """Races the candidates that suit the data of the run `data`, in folders beside it.

    `given` has the user's flags, which narrow the field and which every candidate keeps.
    """
    given = {name: value for name, value in given.items() if name not in names(DataSettings)}
    queries = given.get("ranking_queries", TrainingSettings.ranking_queries)
    task, train = task_for(LabelSchema.of(data), queries), Pairs.open(data.pairs_of("train"))
    if task.evidence(train) < FOLDS:
        raise UserError(
            f"Comparing models takes at least {FOLDS} training pairs of each kind, or as many "
            "queries, and twenty are better. Label more pairs."
        )
    sample = Run(data.root.with_name("sample"))
    write_sample(data, sample, LIMITS[effort])
    metric, languages = given.get("metric") or task.default_metric(train), languages_of(train)
    race = Race(sample, task, metric, given, LIMITS[effort])
    log.info(f"Choosing by {metric} on {race.pairs:,} pairs, with `effort={effort}`: {languages}.")

    if allows_lexical(given):
        race.try_lexical()
    efforts, has_documents = EFFORTS[: EFFORTS.index(effort) + 1], _has_documents(train)
    for network in suitable_networks(task, languages, efforts, given, has_documents):
        race.try_as_it_comes(network)
    if given.get("max_steps") != 0:
        race.fine_tune_the_promising()
    if not race.entries:
        reasons = " ".join(f"{name} was {why}" for name, why in race.left_out.items())
        raise UserError(f"No model suits these flags. Remove some, or name a `matcher`. {reasons}")

    if sample.data_manifest["fingerprint"] == data.data_manifest["fingerprint"]:
        winner = race.leader()
        flags = {**winner.flags, "folds": winner.flags.get("folds", FOLDS)}
    else:
        winner, flags = _for_all_pairs(race, task, train, LIMITS[effort], given)
    flags = with_given(flags, given)
    # Flags that the winner has no use for would be refused, and those of devices do not shape it.
    shaping = Settings.of({}, flags).flat().keys() - names(DeviceSettings)
    flags = {name: value for name, value in flags.items() if name in shaping}
    trials = race.trials(winner)
    return Choice(effort=effort, metric=metric, pairs=race.pairs, trials=trials, flags=flags)


def _has_documents(train: Pairs) -> bool:
    return train.texts_b.offsets[-1] > _DOCUMENT_BYTES * len(train)


def _for_all_pairs(
    race: Race, task: Task, train: Pairs, effort: Effort, given: Mapping[str, Any]
) -> tuple[Entry, Flags]:
    """Returns the winner of a race on a sample, with its flags for all of `train`.

    With several times the sample's labels, the best network is fine-tuned even if that did not pay
    on the sample. Nothing is lost by it, since step 0 still competes and the signals are blended.
    """
    winner, with_networks = race.leader(), [entry for entry in race.entries if entry.network]
    may_train = effort.fine_tunes and given.get("max_steps") != 0
    has_many_more = may_train and len(train) >= 2 * race.pairs
    if has_many_more and with_networks and not winner.network:
        winner = race.leader([e for e in with_networks if e.flags["blend"]] or with_networks)
    if not (winner.network and winner.workload):
        return winner, winner.flags
    if winner.flags.get("max_steps") == 0 and not has_many_more:
        return winner, winner.flags
    pairs = int(has_usable_label(train, task, given.get("train_unanswerable", False)).sum())
    schedule = dataclasses.replace(winner.workload, pairs=pairs).flags_within(effort.work)
    if "epochs" in given:
        schedule.pop("max_steps", None)
    flags = winner.network.flags(task, fine_tuned=True) | schedule
    return winner, flags | {"blend": winner.flags["blend"], "folds": 0}
