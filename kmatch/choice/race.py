"""Races the candidates: first each as it comes, then the fine-tunes that look worth their work.

Every candidate is judged on the same pairs by its held-out logits, alone and blended. Those logits
are cached, so a race that was killed goes on where it stopped, and ends the same.
"""

import dataclasses
import logging
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from kmatch.backbones.backbone import read_backbone
from kmatch.choice.candidates import Flags, Network
from kmatch.choice.work import Effort, Schedule, Workload
from kmatch.data.folds import FOLDS
from kmatch.errors import UserError
from kmatch.evaluation.baselines import interval_of
from kmatch.evaluation.held_out import Result, best_of
from kmatch.memory import release_models
from kmatch.planning.plan import resolved
from kmatch.planning.preparation import check_against_task
from kmatch.settings.run import Settings
from kmatch.signals.blend import stored_signals
from kmatch.signals.rarities import SHAPE
from kmatch.storage import artifacts, run_files
from kmatch.storage.metadata import Trial
from kmatch.storage.run import Run
from kmatch.tasks import Task
from kmatch.tokenization.token_files import write_tokens
from kmatch.training.cross_fitting import CrossFitter
from kmatch.training.finishing import judge_for

_HOPELESS = 1.6  # A network with this many times the leader's loss is not fine-tuned.
_BEHIND_AFTER_A_FOLD = 1.15

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Entry:
    """A model that was measured, with the flags that train it."""

    name: str
    flags: Flags
    result: Result
    logits: np.ndarray  # The network's held-out logits.
    speed: float  # In pairs a second. It is shown, but never decides anything.
    network: Network | None = None
    workload: Workload | None = None

    @property
    def cost(self) -> tuple[float, bool, bool]:
        """Orders entries by the work of scoring, and then by the work of training."""
        per_pair = self.workload.per_pair if self.workload else 0.0
        return per_pair, self.flags.get("blend", False), self.flags.get("max_steps") != 0


class Race:
    """Measures candidates on the data of `sample`, in folders beside it, within a budget of work.

    Args:
        sample: A run with only data.
        task: The task of that data.
        metric: The metric to compare by.
        given: The user's flags, which every candidate keeps.
        effort: The limits on the work.
    """

    def __init__(
        self, sample: Run, task: Task, metric: str, given: Mapping[str, Any], effort: Effort
    ) -> None:
        self.sample, self.task, self.given, self.work_left = sample, task, dict(given), effort.work
        self._fine_tunes = effort.fine_tunes
        self._reserved = 0.0  # The work of training the dearest fine-tune, in case it wins.
        self.entries: list[Entry] = []
        self.left_out: dict[str, str] = {}  # Why each of these has no entry.
        settings = Settings.of({}, self.given | {"matcher": "bert", "blend": True})
        blending = judge_for(sample, settings, task, metric, with_train=True)
        self._judges = {False: dataclasses.replace(blending, signals=None), True: blending}
        self._blends = [given["blend"]] if "blend" in given else [False, True]

    @property
    def pairs(self) -> int:
        return len(self._judges[True].pairs)

    def leader(self, entries: list[Entry] | None = None) -> Entry:
        """Returns the best of `entries`, by default of all. The cheaper wins a tie."""
        cheapest_first = sorted(entries or self.entries, key=lambda entry: entry.cost)
        costs = [entry.cost[0] for entry in cheapest_first]
        return cheapest_first[best_of([entry.result for entry in cheapest_first], costs)]

    def try_lexical(self) -> None:
        judge, began = self._judges[True], time.perf_counter()
        stored_signals(judge.pairs, np.ones(SHAPE, np.float32))
        speed = self.pairs / (time.perf_counter() - began)
        logits = np.zeros((self.pairs, self.task.num_outputs), np.float32)
        flags = {"matcher": "lexical"}
        self._add(
            [
                Entry(
                    "lexical (signals alone)",
                    flags,
                    judge.cross_validate(logits),
                    logits,
                    speed,
                )
            ]
        )

    def try_as_it_comes(self, network: Network) -> None:
        """Measures a network with no training, unless it cannot be had or cannot read the texts."""
        try:
            flags = network.flags(self.task, fine_tuned=False)
            flags |= {name: v for name, v in self.given.items() if name in flags}
            flags["max_steps"] = 0
            run, workload = self._prepare(network, flags)
        except UserError as error:
            if "backbone" in self.given:
                raise
            self._leave_out(network.name, f"left out: {error.message.removeprefix('`backbone`: ')}")
            return
        is_first = not any(entry.network for entry in self.entries)
        if workload.as_it_comes > self.work_left and not is_first:
            self._leave_out(network.name, "not tried: too much work for this effort")
            return
        self.work_left -= workload.as_it_comes
        release_models()
        logits, speed = CrossFitter(run, self._settings(flags), FOLDS).at_start()
        self._add(self._entries(network.name, flags, {0: logits}, speed, network, workload))
        release_models()

    def fine_tune_the_promising(self) -> None:
        """Fine-tunes networks in the order of how they did as they came, while the work lasts."""
        by_network: dict[Network | None, list[Entry]] = {}
        for entry in self.entries:
            by_network.setdefault(entry.network, []).append(entry)
        by_network.pop(None, None)
        losses = {n: np.mean([e.result.loss for e in own]) for n, own in by_network.items()}
        # A user who says how to train gets one fine-tune, whatever it costs.
        is_owed = bool(self.given.keys() & {"epochs", "max_steps", "loss", "regularizer"})
        for network in sorted(by_network, key=losses.__getitem__):
            untrained = by_network[network][0]
            assert network and untrained.workload
            name, schedules = f"{network.name}, fine-tuned", untrained.workload.schedules()
            affordable = [each for each in schedules if self._affords(untrained.workload, each)]
            if is_owed:
                self._fine_tune(name, untrained, (affordable or schedules[-1:])[0])
            elif self._reserved and losses[network] > _HOPELESS * self.leader().result.loss:
                self._leave_out(name, "dropped: too far behind as it comes")
            elif affordable and self._fine_tunes > 0:
                self._fine_tune(name, untrained, affordable[0])
            else:
                self._leave_out(name, "not tried: too much work for this effort")
            is_owed = False
            release_models()

    def trials(self, winner: Entry) -> list[Trial]:
        """Returns a row for everything that was tried or left out, with the lowest loss first."""
        measured = [
            Trial(
                name=entry.name,
                value=entry.result.value if np.isfinite(entry.result.value) else None,
                interval=interval_of(entry.result.minus(None)),
                loss=entry.result.loss,
                pairs_per_second=entry.speed,
                note="chosen" if entry is winner else "",
            )
            for entry in sorted(self.entries, key=lambda entry: entry.result.loss)
        ]
        return measured + [
            Trial(name=name, value=None, interval=None, loss=None, pairs_per_second=None, note=why)
            for name, why in self.left_out.items()
        ]

    def _affords(self, workload: Workload, schedule: Schedule) -> bool:
        final = max(self._reserved, workload.training(schedule.epochs))
        return workload.cross_validation(schedule) + final <= self.work_left

    def _fine_tune(self, name: str, untrained: Entry, schedule: Schedule) -> None:
        network, workload = untrained.network, untrained.workload
        assert network and workload
        schedule = Schedule(*(self.given.get(k) or v for k, v in schedule._asdict().items()))
        flags = network.flags(self.task, fine_tuned=True) | schedule._asdict()
        flags["batch_size"] = workload.batch_size
        fitter = CrossFitter(self._run_of(network), self._settings(flags), schedule.folds)
        log.info(f"Fine-tuning {network.name}.")
        self._fine_tunes -= 1
        self._reserved = max(self._reserved, workload.training(schedule.epochs))
        if self._is_behind(fitter):
            self.work_left -= workload.cross_validation(schedule) / schedule.folds
            self._leave_out(name, "dropped: behind after one fold")
            return
        self.work_left -= workload.cross_validation(schedule)
        entries = self._entries(name, flags, fitter.by_step(), untrained.speed, network, workload)
        self._add(entries)
        if not entries:
            self._leave_out(name, "dropped: no better than as it comes")

    def _is_behind(self, fitter: CrossFitter) -> bool:
        """Trains the first fold, and returns whether the leader is well ahead on its pairs."""
        rows, leader = np.flatnonzero(fitter.fold_of == 0), self.leader()
        judges = {blend: judge.on(rows) for blend, judge in self._judges.items()}
        theirs = judges[leader.flags.get("blend", True)].cross_validate(leader.logits[rows])
        ours = (judges[b].cross_validate(each) for each in fitter.of_fold(0) for b in self._blends)
        return min(result.loss for result in ours) > _BEHIND_AFTER_A_FOLD * theirs.loss

    def _entries(
        self,
        name: str,
        flags: Flags,
        by_step: dict[int, np.ndarray],
        speed: float,
        network: Network,
        workload: Workload,
    ) -> list[Entry]:
        """Returns the network alone and blended, each at the step that its own run would keep."""
        entries = []
        for blend in self._blends:
            results = list(map(self._judges[blend].cross_validate, by_step.values()))
            best = best_of(results)
            step, logits = list(by_step.items())[best]
            if step or len(by_step) == 1:  # Otherwise it is the entry of the untrained network.
                own = name + " + signals" * blend, flags | {"blend": blend}
                entries.append(Entry(*own, results[best], logits, speed, network, workload))
        return entries

    def _prepare(self, network: Network, flags: Flags) -> tuple[Run, Workload]:
        """Tokenizes the sample for a network, in a run of its own."""
        run, settings = self._run_of(network), self._settings(flags)
        run_files.share_own_files(self.sample, self.sample.data, run)
        write_tokens(run, **settings.matcher.tokenizing)
        with artifacts.new_artifact(run.training):  # A matcher looks here for a pinned revision.
            pass
        train, longest = run.tokens_summary["splits"]["train"], run.tokens_summary["max_length"]
        tokens = train["lengths_a"]["mean"] + train["lengths_b"]["mean"] + 4
        tokens = tokens if network.role == "encoder" else min(tokens, longest)
        return run, Workload.of(read_backbone(network.backbone).encoder, tokens, self.pairs)

    def _run_of(self, network: Network) -> Run:
        return Run(self.sample.root.with_name(f"{network.matcher}-{network.name}"))

    def _settings(self, flags: Flags) -> Settings:
        settings = resolved(Settings.of({}, with_given(flags, self.given)))
        check_against_task(settings, self.task)
        return settings

    def _add(self, entries: list[Entry]) -> None:
        for entry in entries:
            log.info(f"{entry.name}: {entry.result.metric} {entry.result.value:.4f}")
        self.entries += entries

    def _leave_out(self, name: str, why: str) -> None:
        log.info(f"{name}: {why}")
        self.left_out[name] = why


def with_given(flags: Flags, given: Mapping[str, Any]) -> Flags:
    """Returns a candidate's flags under the user's. An untrained candidate stays untrained."""
    is_untrained = flags.get("max_steps") == 0 or flags["matcher"] == "lexical"
    return flags | {name: v for name, v in given.items() if name != "max_steps" or not is_untrained}
