"""Prepares the pairs that a run learns from besides its labels, and what a teacher gives it."""

import itertools
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kmatch import backend
from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.evaluation.scoring import Scorer
from kmatch.indexes.bm25 import MINING_POSTINGS, BM25Index
from kmatch.inference.sources import RunSource
from kmatch.ingestion.teaching_pairs import TextPair, read_unlabelled, write_teaching_pairs
from kmatch.matchers.saving import load_matcher
from kmatch.settings.run import Settings
from kmatch.settings.training import INT8
from kmatch.signals.blend import Blend
from kmatch.storage import artifacts, cache
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Regression, Task, task_from_dict, task_of
from kmatch.tokenization.token_files import load_tokenizer, tokenize_split
from kmatch.training.narrowing.narrow import write_narrowed

log = logging.getLogger(__name__)


def write_teaching(run: Run, settings: Settings, unlabelled: list[Path], folder: Path) -> None:
    """Writes the pairs, the run's tokens for them and what any teacher gives into `folder`."""
    extra = itertools.chain(
        read_unlabelled(run, unlabelled),
        _mined(Pairs.open(run.pairs_of("train")), settings.training.mined_pairs),
    )
    write_teaching_pairs(run, extra, folder)
    tokenize_split(load_tokenizer(run.tokens), Pairs.open(folder), folder)
    if not settings.training.teacher:
        return
    teacher = Run.at(settings.training.teacher)
    precision = settings.training.teacher_precision or settings.training.precision
    logits = _teacher_logits(teacher, folder, precision)
    theirs = task_from_dict(teacher.checkpoint_notes["task"])
    logits = _for_student(logits, theirs, task_of(run))
    np.save(folder / run.teacher_logits.name, logits)
    if size := settings.training.student_size:
        layers, path = settings.training.kept_layers, folder / run.narrowed_teacher.name
        write_narrowed(teacher.best_checkpoint, Tokens.open(folder), size, layers, path)


def _mined(train: Pairs, count: int) -> Iterator[TextPair]:
    """Yields new pairs: each query of train with up to `count` more candidates, found by BM25."""
    if not count:
        return
    partners: dict[str, set[str]] = {}
    for query, candidate in train:
        partners.setdefault(query, {query}).add(candidate)
    candidates = sorted({candidate for _, candidate in train})
    depth = count + max(map(len, partners.values()))
    nearest = BM25Index(candidates, MINING_POSTINGS).matches(list(partners), depth)
    for (query, known), (positions, _) in zip(partners.items(), nearest, strict=True):
        others = (text for at in positions if (text := candidates[at]) not in known)
        yield from ((query, text) for text in itertools.islice(others, count))


def _teacher_logits(teacher: Run, pairs: Path, precision: str) -> np.ndarray:
    """Returns the teacher's logits for `pairs`, which are cached for other seeds and students."""
    precision = precision if precision == INT8 else backend.resolve_precision(precision)
    model = cache.content_digest(teacher.best_checkpoint)
    key = artifacts.fingerprint(model, sorted(pairs.glob("texts_*")), precision)
    stored = cache.cache_folder() / "teachers" / f"{key}.npy"
    if not stored.exists():
        log.info(f"Scoring them with {teacher.root}.")
        with artifacts.whole(stored) as draft:
            np.save(draft, _scored(teacher, pairs, precision))
    return np.load(stored)


def _scored(teacher: Run, folder: Path, precision: str) -> np.ndarray:
    pairs = Pairs.open(folder)
    if precision == INT8:
        # The student has the rule for unreadable texts too, and could not learn it from tokens.
        return RunSource(teacher.root).int8_logits(pairs, lowers_unreadable=False)
    with tempfile.TemporaryDirectory(dir=folder) as tokens:
        tokenize_split(load_tokenizer(teacher.tokens), pairs, Path(tokens))
        scorer = Scorer(load_matcher(teacher.best_checkpoint, precision))
        logits = scorer.logits(Tokens.open(Path(tokens)))
    blend = Blend.stored_in(teacher.best_checkpoint)
    return blend.apply(logits, pairs) if blend else logits


def _for_student(logits: np.ndarray, theirs: Task, ours: Task) -> np.ndarray:
    """Converts the teacher's logits into those that the student should give."""
    if isinstance(ours, Regression):  # The two runs' labels may span different ranges.
        return ours.as_logits(theirs.outputs(logits)["score"][:, None])
    if isinstance(theirs, Classification):  # The student learns the decisions that it makes.
        logits = theirs.with_offsets(logits)
    # A softmax ignores what the classes' logits have in common.
    return logits - logits.mean(axis=1, keepdims=True) if ours.num_outputs > 1 else logits
