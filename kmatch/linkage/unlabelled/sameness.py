"""Scores whether two records of one table are the same, with no labels, erring towards no.

Sentences are judged by their meaning, and names by their words. A name may differ more if other
columns, or a shared code, bear the match out.
"""

import numpy as np

from kmatch.formats import records
from kmatch.inference.model import Encoded, Model
from kmatch.linkage.unlabelled import word_lists
from kmatch.linkage.unlabelled.agreement import Agreement, WordAligner
from kmatch.linkage.unlabelled.conflicts import Conflicts
from kmatch.linkage.unlabelled.likeness import Cosines, Likeness
from kmatch.linkage.unlabelled.meanings import Meanings, default_encoder
from kmatch.linkage.unlabelled.wording import Wording, wording_of
from kmatch.tables.in_memory import Records

DOUBTFUL, THRESHOLD = 0.5, 0.8
LOWEST_COSINE = 0.3  # A pair whose embeddings are less alike than this is not scored.

# Each kind of evidence is doubtful from its first value, and reaches the threshold at its second.
_MEANING, _WORDS_ALONE, _BORNE_OUT = (0.78, 0.84), (0.65, 0.88), (0.4, 0.5)
# An encoder overrates sentences that share most words, so those lose this much of the overlap.
_OVERLAP_PENALTY, _USUAL_OVERLAP = 0.25, 0.5
_AGREEING_COLUMN, _SHORTEST_CODE = 0.7, 3
_TELLING_CODE = 4
_LONG_NAME = 5  # A name with this many words is an organisation's, and not a relative's.
_SAMPLED_CELLS = 20_000
_FEWEST_SENTENCES = 0.05  # This share of a column's cells must be sentences for meaning to count.
_LOWEST_SPELLING, _LOWEST_FOR_SHORT_NAMES, _SHORT_NAME = 0.45, 0.37, 60


class Sameness(Likeness):
    """A `Likeness` whose scores suit duplicates. It takes the `names` of the records' columns."""

    def __init__(self, texts: list[str], names: list[str], meanings: Meanings) -> None:
        super().__init__(texts, len(names), meanings)
        self._is_contact = Conflicts(names).is_contact
        sample = [
            records.cells_of(t, len(names)) for t in texts[:: len(texts) // _SAMPLED_CELLS + 1]
        ]
        self._aligners = [
            WordAligner(map(wording_of, cells)) for cells in zip(*sample, strict=True)
        ]

    def score_encoded(self, a: Encoded, b: Encoded) -> np.ndarray:
        cosines = self.cosines(a, b)
        spelling = np.maximum(cosines.by_column, cosines.whole)
        # A typo or an acronym leaves a short name with few of its 3-grams.
        is_short = np.fromiter(map(len, a.texts + b.texts), int, len(spelling)) <= _SHORT_NAME
        is_near = is_short & ((spelling + cosines.meaning) / 2 >= _LOWEST_FOR_SHORT_NAMES)
        is_near |= (spelling >= _LOWEST_SPELLING) | (cosines.meaning >= _MEANING[0])
        scores = DOUBTFUL * spelling  # This only orders the hopeless pairs.
        for at in np.flatnonzero(is_near).tolist():
            scores[at] = self._score(
                a.texts[at], b.texts[at], Cosines(*(x[..., at] for x in cosines))
            )
        return scores

    def _score(self, text_a: str, text_b: str, cosines: Cosines) -> float:
        filled = np.flatnonzero(cosines.weights).tolist()
        a, b = (records.cells_of(text, self.columns) for text in (text_a, text_b))
        cells = {column: (wording_of(a[column]), wording_of(b[column])) for column in filled}
        sentences = {c for c, (x, y) in cells.items() if x.is_sentence and y.is_sentence}
        words = sum(len(x.words) for x, _ in cells.values())
        is_prose = 2 * sum(len(cells[column][0].words) for column in sentences) > words
        if not cells or (is_prose and max(cosines.meaning, cosines.whole) < _MEANING[0] - 0.1):
            return DOUBTFUL * float(cosines.whole)

        found = {column: self._aligners[column].compare(*cells[column]) for column in filled}
        weights = cosines.weights[filled]
        shares = np.array([each.share for each in found.values()])
        share = float(weights @ shares / weights.sum())
        if is_prose:
            score = _of_sentences(float(cosines.meaning), share, [found[c] for c in sentences])
        elif _is_borne_out(shares, weights, list(cells.values())):
            spelled = np.where(np.array(self.is_figure)[filled], 0, cosines.columns[filled])
            score = _scaled(weights @ np.maximum(shares, spelled) / weights.sum(), _BORNE_OUT)
        else:
            score = _scaled(share, _WORDS_ALONE)
        names = [column for column in filled if column not in sentences]
        if score > DOUBTFUL and self._may_be_siblings(names, cells, found):
            return (DOUBTFUL + score) / 2  # This is under the threshold, however alike the rest is.
        return score

    def _may_be_siblings(
        self,
        names: list[int],
        cells: dict[int, tuple[Wording, Wording]],
        found: dict[int, Agreement],
    ) -> bool:
        """Returns whether a column of `names` replaces or adds a word, as a sibling's would.

        Another column that identifies the row, such as its address, excuses some such differences.
        """
        identifying = {
            column
            for column in names
            if found[column].share >= _AGREEING_COLUMN
            and (self._is_contact[column] or _share_a_code(*cells[column], shortest=1))
        }

        def differs(column: int) -> bool:
            agreement, (a, b), is_vouched_for = found[column], cells[column], identifying - {column}
            if agreement.is_addition and not is_vouched_for:
                return not _share_a_code(a, b, _TELLING_CODE)
            if agreement.is_replacement:
                return not (is_vouched_for and min(len(a.words), len(b.words)) >= _LONG_NAME)
            return False

        own = (column for column in names if not self._is_contact[column])
        return any(found[column].names_a_variant or differs(column) for column in own)


def encoder_if_useful(table: Records, precision: str | None) -> Model | None:
    """Loads the default encoder, unless the rows can be compared by their spelling alone."""
    return default_encoder(table.texts, precision) if needs_meaning(table) else None


def needs_meaning(table: Records) -> bool:
    """Returns whether it is worth embedding the rows: they are single texts, or hold sentences."""
    if len(table.names) == 1:
        return True
    texts = sorted(set(table.texts))
    sample = [records.cells_of(t, len(table.names)) for t in texts[:: len(texts) // 1000 + 1]]
    shares = (
        np.mean([wording_of(c).is_sentence for c in cells]) for cells in zip(*sample, strict=True)
    )
    return any(share >= _FEWEST_SENTENCES for share in shares)


def _of_sentences(meaning: float, share: float, found: list[Agreement]) -> float:
    if not any(each.only_a or each.only_b for each in found):
        return max(_scaled(meaning, _MEANING), _scaled(share, _WORDS_ALONE))
    return _scaled(meaning - _OVERLAP_PENALTY * max(share - _USUAL_OVERLAP, 0), _MEANING)


def _is_borne_out(
    shares: np.ndarray, weights: np.ndarray, cells: list[tuple[Wording, Wording]]
) -> bool:
    """Returns whether two telling columns agree, or a cell shares both a code and some words."""
    if np.sum((shares >= _AGREEING_COLUMN) & (weights >= weights.max() / 2)) > 1:
        return True
    return any(_share_a_code(a, b, _SHORTEST_CODE) for a, b in cells)


def _share_a_code(a: Wording, b: Wording, shortest: int) -> bool:
    """Returns whether two cells have both some words and a number in common, other than a size."""
    codes = (code for code in a.numbers & b.numbers if not word_lists.QUANTITY.fullmatch(code))
    return bool(a.distinct & b.distinct - a.numbers) and any(len(c) >= shortest for c in codes)


def _scaled(value: float, anchors: tuple[float, float]) -> float:
    return float(np.interp(value, [0, *anchors, 1], [0, DOUBTFUL, THRESHOLD, 1]))
