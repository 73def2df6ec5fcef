"""Answering queries from a fixed list of candidates, or saying that none is good."""

import copy
import functools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from kmatch.errors import UserError
from kmatch.formats.cells import folded
from kmatch.inference.cuts import reporting_cuts
from kmatch.inference.kept_vectors import embed_once
from kmatch.inference.model import DOCUMENT, Model, Ranked
from kmatch.inference.readability import require_readable
from kmatch.progress import steps, with_progress
from kmatch.search import swap_check
from kmatch.search.pooling import Pool, gist
from kmatch.search.searcher import PAIRS_PER_STEP, Searcher, Shortlist
from kmatch.settings.search import FAQ_TOP_K, FAQSettings
from kmatch.storage import artifacts
from kmatch.storage.metadata import SharedAnswers
from kmatch.tables.in_memory import as_texts

_POOLED_QUERIES_PER_STEP = 512


class Answer(NamedTuple):
    """What an `FAQ` makes of one query.

    Attributes:
        answered: Whether the best candidate reaches the cut-off.
        candidates: The best candidates as `Ranked` tuples, best first, even if the query is not
            answered. A blank query has none.

    Example:
        >>> kmatch.faq("runs/faq", ["We ship daily."], answer_all=True).answer("Do you ship?")
        Answer(answered=True, candidates=[Ranked(position=0, text='We ship daily.', score=...)])
    """

    answered: bool
    candidates: list[Ranked]


class FAQ:
    """A fixed list of candidates, indexed once to answer many queries. `kmatch.faq` makes one.

    Of the candidates that share an answer only the best is returned, and a blank one never is.

    Attributes:
        candidates: The texts, as they were given.
        replies: The answer of each candidate, or None if they came with no answers.
        cutoff: The lowest score that answers a query, or None to answer every query.
        top_k: How many candidates each query gets.

    Example:
        >>> faq = kmatch.faq("runs/faq", ["We ship daily.", "Use the reset link."], cutoff=0.5)
        >>> faq.cutoff, faq.top_k
        (0.5, 2)
    """

    def __init__(
        self,
        model: Model,
        encoder: Model | None,
        candidates: list[str],
        settings: FAQSettings,
        replies: list[str] | None = None,
        is_pooled: bool = False,
    ) -> None:
        self.model, self.replies, self.is_pooled = model, replies, is_pooled
        self.shortlist: Shortlist[Model]
        self.cutoff: float | None = None
        self.shared_answers: SharedAnswers | None = None  # The cut-off was chosen for these.
        # Rows with one answer get the number of the first of them.
        firsts: dict[str, int] = {}
        answers = enumerate(map(folded, replies or [""] * len(candidates)))
        self.groups = np.array([firsts.setdefault(a, row) if a else row for row, a in answers], int)
        self._set_candidates(candidates, settings.top_k or FAQ_TOP_K)
        if not is_pooled:
            self.shortlist = Shortlist.choose(model, encoder, settings, len(self.distinct))
        if self.shortlist.method != "all" and self.top_k > self.shortlist.size:
            raise UserError(
                f"`top_k={self.top_k}` is more than the shortlist of {self.shortlist.size}. "
                f"Lower it, or pass `shortlist_size={self.top_k}`."
            )
        model.require_match_score()
        require_readable(self.distinct, model, self.shortlist.encoder)
        if not (settings.allow_swapped or is_pooled):
            swap_check.require_not_swapped(model, self.distinct)

    def _set_candidates(self, candidates: list[str], top_k: int) -> None:
        """Finds the `distinct` texts to score, and the `rows` that each stands for."""
        rows_of: dict[tuple[str, int], list[int]] = {}
        for row, text in enumerate(candidates):
            if text:  # A pooled score also depends on the answer.
                rows_of.setdefault((text, self.is_pooled * self.groups[row]), []).append(row)
        if not rows_of:
            raise UserError("There are no candidates: expected at least one text.")
        self.candidates, self.rows = candidates, list(rows_of.values())
        self.distinct = [text for text, _ in rows_of]
        # A blank row points one past the last text.
        self.text_of_row = np.full(len(candidates), len(self.distinct), np.int32)
        for position, rows in enumerate(self.rows):
            self.text_of_row[rows] = position
        self.answer_count = len(set(self.groups[self.text_of_row < len(self.distinct)].tolist()))
        self.top_k = min(top_k, self.answer_count)
        self.shortlist = Shortlist(len(self.distinct), "all")

    def without(self, rows: Collection[int]) -> Self:
        """Returns an FAQ in which these rows are blank. A pooled one shares its embeddings."""
        smaller = copy.copy(self)
        for name in ("pool", "searcher", "fingerprint"):
            vars(smaller).pop(name, None)
        if self.is_pooled:
            smaller.vectors = self.vectors
        kept = ["" if row in rows else text for row, text in enumerate(self.candidates)]
        smaller._set_candidates(kept, self.top_k)
        if self.shortlist.size < len(smaller.distinct):
            smaller.shortlist = self.shortlist
        return smaller

    @functools.cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        """The unit vector of each text that a pooled FAQ reads."""
        return embed_once(self.model, [*self.distinct, *self._gists], DOCUMENT)

    @functools.cached_property
    def pool(self) -> Pool:
        """What scores a pooled FAQ, which is built on its first use."""
        groups = self.groups[[rows[0] for rows in self.rows]]
        return Pool(self.model, self.vectors, self.distinct, groups, self._gists)

    @property
    def _gists(self) -> list[str]:
        replies = self.replies
        return [gist(replies[self.groups[rows[0]]]) if replies else "" for rows in self.rows]

    @functools.cached_property
    def searcher(self) -> Searcher:
        """The index of the distinct candidates, which is built on its first use."""
        return Searcher(self.model, self.shortlist, self.distinct)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the entries, in any order, the shortlist and the checkpoint's step.

        Stored cut-offs are filed under it, so it must not change. `search.cutoff` checks the rest
        of what a cut-off depends on.
        """
        encoder = self.shortlist.encoder
        return artifacts.fingerprint(
            sorted(
                zip(self.distinct, self._gists, strict=True) if self.is_pooled else self.distinct
            ),
            self.model.metadata["step"],
            self.shortlist.method,
            self.shortlist.size,
            encoder.source.identity() if encoder and encoder is not self.model else None,
        )

    def answer(self, query: str) -> Answer:
        """Ranks the candidates for one query, and says whether the best is good enough.

        Args:
            query: The text to answer.

        Returns:
            An `Answer`, with `answered` and the best `candidates`.

        Example:
            >>> faq = kmatch.faq("runs/faq", ["We ship daily.", "Use the reset link."], top_k=1)
            >>> answered, [best] = faq.answer("I forgot my password")
            >>> best.text in faq.candidates
            True
        """
        if not isinstance(query, str):
            raise UserError(f"`query` must be one text. Received: {type(query).__name__}.")
        return self.answers([query])[0]

    @reporting_cuts()
    def answers(self, queries: Iterable[str]) -> list[Answer]:
        """Answers many queries, which is much faster than answering one at a time.

        Args:
            queries: The texts to answer.

        Returns:
            An `Answer` for each query, in order.

        Example:
            >>> faq = kmatch.faq("runs/faq", ["We ship daily."], answer_all=True)
            >>> [answer.answered for answer in faq.answers(["Do you ship?", ""])]
            [True, False]
        """
        texts = [query.strip() for query in as_texts(queries, "queries")]
        asked = list(dict.fromkeys(filter(None, texts)))
        scored = self.scored(asked)
        if self.model.early_exit:
            shown = with_progress(asked, "Ranking", "queries") if len(asked) > 1 else asked
            scored = map(self._scored_near_top, shown)
        found = dict(zip(asked, (self.best(*each) for each in scored), strict=True))
        return [found.get(text, Answer(False, [])) for text in texts]

    def scored(self, queries: list[str], spare: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each query's shortlist as positions in `distinct`, and the model's scores."""
        if self.is_pooled:
            everything = np.arange(len(self.distinct))
            for step in steps(len(queries), _POOLED_QUERIES_PER_STEP, "Ranking"):
                yield from ((everything, scores) for scores in self.pool.scores(queries[step]))
            return
        size = 1 + PAIRS_PER_STEP // (self.shortlist.size + spare)
        for step in steps(len(queries), size, "Ranking"):
            encoded = self.searcher.encode(queries[step])
            positions = self.searcher.find(encoded, spare).positions
            rows = np.arange(len(positions)).repeat(positions.shape[1])
            scores = self.searcher.score(encoded, rows, positions.ravel())
            yield from zip(positions, scores.reshape(positions.shape), strict=True)

    def _scored_near_top(self, query: str) -> tuple[np.ndarray, np.ndarray]:
        """Does what `scored` does for one query, but lets the model drop hopeless candidates."""
        [positions] = self.searcher.find(self.searcher.encode([query])).positions
        # The best texts may share answers, so enough are kept to hold `top_k` different ones.
        sizes = np.unique_counts(self.groups[np.isin(self.text_of_row, positions)]).counts
        needed = 1 + np.sort(sizes)[::-1][: self.top_k - 1].sum()
        texts = [self.distinct[at] for at in positions]
        return positions, self.model.score_best(query, texts, int(needed))

    def best(self, positions: np.ndarray, scores: np.ndarray) -> Answer:
        """Turns one result of `scored` into an answer. Rows with equal scores keep their order."""
        by_text = np.full(len(self.distinct) + 1, -np.inf, np.float32)
        by_text[positions] = scores
        by_row = by_text[self.text_of_row]
        rows = np.flatnonzero(by_row != -np.inf)
        rows = rows[np.argsort(-by_row[rows], kind="stable")]
        rows = rows[np.sort(np.unique(self.groups[rows], return_index=True)[1])[: self.top_k]]
        ranked = [Ranked(row, self.candidates[row], float(by_row[row])) for row in rows.tolist()]
        return Answer(self.cutoff is None or ranked[0].score >= self.cutoff, ranked)
