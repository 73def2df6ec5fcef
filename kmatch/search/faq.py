"""Answering queries from a fixed list of candidates, or saying that none is good."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kmatch.errors import UserError
from kmatch.inference.model import Model, Ranked
from kmatch.inference.readability import require_readable
from kmatch.progress import steps
from kmatch.search import swap_check
from kmatch.search.searcher import PAIRS_PER_STEP, Searcher, Shortlist
from kmatch.settings.search import FAQSettings
from kmatch.storage import artifacts
from kmatch.storage.metadata import SharedAnswers
from kmatch.tables.in_memory import as_texts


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

    A repeated candidate is scored once, and a blank one is never returned.

    Attributes:
        candidates: The texts, as they were given.
        cutoff: The lowest score that answers a query, or None to answer every query.
        top_k: How many candidates each query gets.

    Example:
        >>> faq = kmatch.faq("runs/faq", ["We ship daily.", "Use the reset link."], cutoff=0.5)
        >>> faq.cutoff, faq.top_k
        (0.5, 2)
    """

    def __init__(
        self, model: Model, encoder: Model | None, candidates: list[str], settings: FAQSettings
    ) -> None:
        self.model, self.candidates = model, candidates
        self.cutoff: float | None = None
        self.shared_answers: SharedAnswers | None = None  # The cut-off was chosen for these.
        rows_of: dict[str, list[int]] = {}
        for row, text in enumerate(candidates):
            if text:
                rows_of.setdefault(text, []).append(row)
        if not rows_of:
            raise UserError("There are no candidates: expected at least one text.")
        self.distinct, self.rows = list(rows_of), list(rows_of.values())
        self.top_k = min(settings.top_k, sum(map(len, self.rows)))
        self.shortlist = Shortlist.choose(model, encoder, settings, len(self.distinct))
        if self.shortlist.method != "all" and self.top_k > self.shortlist.size:
            raise UserError(
                f"`top_k={settings.top_k}` is more than the shortlist of {self.shortlist.size}. "
                f"Lower it, or pass `shortlist_size={self.top_k}`."
            )
        model.require_match_score()
        require_readable(self.distinct, model, self.shortlist.encoder)
        if not settings.allow_swapped:
            swap_check.require_not_swapped(model, self.distinct)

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
            sorted(self.distinct),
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
        found = dict(zip(asked, (self.best(*each) for each in self.scored(asked)), strict=True))
        return [found.get(text, Answer(False, [])) for text in texts]

    def scored(self, queries: list[str], spare: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each query's shortlist as positions in `distinct`, and the model's scores."""
        size = 1 + PAIRS_PER_STEP // (self.shortlist.size + spare)
        for step in steps(len(queries), size, "Ranking"):
            encoded = self.searcher.encode(queries[step])
            positions = self.searcher.find(encoded, spare).positions
            rows = np.arange(len(positions)).repeat(positions.shape[1])
            scores = self.searcher.score(encoded, rows, positions.ravel())
            yield from zip(positions, scores.reshape(positions.shape), strict=True)

    def best(self, positions: np.ndarray, scores: np.ndarray) -> Answer:
        """Turns one result of `scored` into an answer. Rows with equal scores keep their order."""
        ranked = [
            Ranked(row, self.distinct[position], score)
            for position, score in zip(positions.tolist(), scores.tolist(), strict=True)
            for row in self.rows[position][: self.top_k]
        ]
        ranked.sort(key=lambda each: (-each.score, each.position))
        return Answer(self.cutoff is None or ranked[0].score >= self.cutoff, ranked[: self.top_k])
