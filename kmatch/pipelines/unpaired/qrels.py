"""Trains a search from queries, a corpus and qrels: any network first, and then its weights."""

import dataclasses
import logging
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.errors import UserError
from kmatch.formats.paths import find_one_file
from kmatch.formats.trec import Scored
from kmatch.inference.sources import EncoderSource, RunSource
from kmatch.pipelines.unpaired.pair_run import PairRun
from kmatch.search.documents import qrels, tuning
from kmatch.search.documents.corpus import query_column, read_queries
from kmatch.search.documents.evaluation import evaluate_index
from kmatch.search.documents.fusion import Weights
from kmatch.search.documents.index import Index
from kmatch.search.documents.judged import JudgedQueries, judgements_of
from kmatch.search.documents.negatives import mined_lists
from kmatch.search.documents.opening import open_index
from kmatch.settings.run import select
from kmatch.settings.search import EVALUATION_TOP_K, SearchSettings, UnpairedSettings
from kmatch.storage import run_files, tunings
from kmatch.storage.run import Run

_DEV_SHARE, _MOST_DEV_QUERIES, _MOST_TUNING_QUERIES = 0.25, 200, 500
# Fine-tuning an encoder means indexing the corpus again, which few queries do not repay.
_FEWEST_TO_FINE_TUNE = {"quick": math.inf, "normal": 500, "thorough": 40}
_FINE_TUNING = {"epochs": 1, "learning_rate": 2e-5}
_NEGATIVES, _SKIPPED, _DEV_NEGATIVES, _FEW_QUERIES = 3, 3, 20, 5

log = logging.getLogger(__name__)


def train_from_qrels(pairs: PairRun, settings: UnpairedSettings) -> tuple[Run, list[Path]]:
    """Returns the run, with its evaluations on dev and on any test qrels."""
    training = _Training(pairs, settings)
    run = training.fit()
    index, values = training.tune(run)
    if (
        run.training_summary["best_step"]
        and training.is_a_trial
        and not training.beats_start(values)
    ):
        log.info("On the whole corpus, fine-tuning did not clearly help, so it is undone.")
        run = training.fit(replacing=run)
        index, _ = training.tune(run)
    judges, weights = training.judges(run), dataclasses.asdict(index.weights)
    used = (f"{name} {v:g}" for name, v in weights.items() if index.reranker or name != "reranker")
    log.info(f"Chosen on {len(judges):,} queries, the weights are: {', '.join(used)}.")
    folders = []
    for split, own in {"dev": judges, "test": training.test}.items():
        if own:
            where = run.search_evaluations / split, EVALUATION_TOP_K
            folders.append(evaluate_index(index, training.queries, own, *where, split == "dev"))
    return run, folders


class _Training:
    """Reads the three files, and indexes the corpus with the encoder that training starts from.

    Attributes:
        is_a_trial: Whether any fine-tuning is kmatch's own idea, and so must prove its worth.
    """

    def __init__(self, pairs: PairRun, settings: UnpairedSettings) -> None:
        self._pairs, flags = pairs, pairs.model_flags
        path = _queries_file(pairs, settings)
        self.queries = read_queries(query_column(path, pairs.reading, settings.query_column))
        files = {"train": find_one_file(settings.qrels_file or "", "qrels_file"), **pairs.held_out}
        judged = {
            split: qrels.for_queries(qrels.read_qrels(file, pairs.reading), self.queries, file)
            for split, file in files.items()
        }
        corpus = find_one_file(settings.candidates_file or "", "candidates_file")
        self._files = [*files.values(), path, corpus]
        self._corpus = select(SearchSettings, vars(pairs.reading) | vars(settings))

        is_encoder = pairs.matcher == "sbert"
        own = EncoderSource(flags["backbone"]) if is_encoder and "backbone" in flags else None
        self._start = open_index(self._corpus, own)
        for split, file in files.items():
            qrels.check_documents(judged[split], self._start.contents, file)
        self._train, self._dev = self._split(judged)
        self.test = judged.get("test")
        self.is_a_trial = is_encoder and not {"epochs", "max_steps"} & flags.keys()

    def fit(self, replacing: Run | None = None) -> Run:
        """Trains the network, or stores it untrained, as it always does when `replacing` a run."""
        pairs, start = self._pairs, self._start
        is_too_few = len(self._train) < _FEWEST_TO_FINE_TUNE[pairs.effort]
        keeps = pairs.model_flags.get("max_steps") == 0 or (self.is_a_trial and is_too_few)
        # If nothing is trained, dev's pairs choose nothing, and a few of them will do.
        dev = _sampled(self._dev, _FEW_QUERIES) if keeps or replacing else self._dev
        lists = {
            "train": list(mined_lists(start, self.queries, self._train, _NEGATIVES, _SKIPPED)),
            "dev": list(
                mined_lists(start, self.queries, dev, _NEGATIVES if keeps else _DEV_NEGATIVES)
            ),
        }
        assert start.encoder
        flags: dict[str, Any] = pairs.network(str(start.encoder.path), _FINE_TUNING)
        flags |= {"max_steps": 0} if keeps or replacing else pairs.schedule(flags, lists["train"])
        return pairs.train("search", lists, flags, self._files, replacing)

    def judges(self, run: Run) -> Scored:
        """Returns the queries to choose weights on. Those that the network learned cannot judge."""
        if run.training_summary["best_step"]:
            return self._dev
        return _sampled(self._dev | self._train, _MOST_TUNING_QUERIES)

    def tune(self, run: Run) -> tuple[Index, np.ndarray]:
        """Chooses and stores the run's weights. Returns its index, and each judge's nDCG."""
        with run_files.locked(run):
            run_files.remove_own_files(run, [run.search_evaluations])
            tunings.write_tuning(run, dataclasses.asdict(Weights()), [])
            index = open_index(self._corpus, RunSource(run.root))
            judged = self._remember(index)
            index.weights, values = tuning.tune(index, self.queries, self.judges(run))
            tunings.write_tuning(run, dataclasses.asdict(index.weights), judged.judgements)
        return index, values

    def beats_start(self, values: np.ndarray) -> bool:
        """Returns whether these nDCGs on dev clearly beat those of the encoder as it came."""
        self._remember(self._start)
        return tuning.is_clear_gain(values, tuning.tune(self._start, self.queries, self._dev)[1])

    def _remember(self, index: Index) -> JudgedQueries:
        assert index.encoder
        judgements = judgements_of(index.contents, self.queries, self._train | self._dev)
        index.judged = JudgedQueries(judgements, index.contents, index.encoder)
        return index.judged

    def _split(self, judged: dict[str, Scored]) -> tuple[Scored, Scored]:
        """Returns the usable queries of train and of dev. A held-out one is not in train."""
        findable, queries = self._start.contents.digests_by_id, self.queries

        def usable(split: str, held_out: Scored) -> Scored:
            texts = {"", *(queries[name] for name in held_out)}
            return {
                name: grades
                for name, grades in judged.get(split, {}).items()
                if queries[name] not in texts
                and any(grade > 0 and document in findable for document, grade in grades.items())
            }

        test = judged.get("test", {})
        known = usable("train", test)
        share = min(math.ceil(_DEV_SHARE * len(known)), _MOST_DEV_QUERIES)
        dev = usable("dev", test) or _sampled(known, share)
        if len(train := usable("train", test | dev)) < 2:
            raise UserError("Training needs three queries with a relevant document. Judge more.")
        return train, dev


def _queries_file(pairs: PairRun, settings: UnpairedSettings) -> Path:
    if settings.input_file and not pairs.train_file:
        return find_one_file(settings.input_file, "input_file")
    if pairs.train_file and not settings.input_file:
        return find_one_file(pairs.train_file, "train_file")
    raise UserError("`qrels_file` needs the queries, as either `input_file` or `train_file`.")


def _sampled(judged: Scored, count: int) -> Scored:
    """Returns `count` of the queries, chosen by their ids alone."""
    chosen = sorted(judged, key=lambda name: (zlib.crc32(name.encode(errors="ignore")), name))
    return {name: judged[name] for name in chosen[:count]}
