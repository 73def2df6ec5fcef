"""Tells how much of a set of pairs is in other languages than English."""

import collections
import functools
from typing import Any, NamedTuple

from kmatch.data.pairs import Pairs

_SAMPLED_PAIRS, _CHARACTERS = 150, 300
# A text is foreign if another language is this much likelier than English. Codes, names and very
# short texts fit many languages about equally, and so do not count.
_ODDS = 50
_NOTABLE_SHARE, _MAIN_SHARE = 0.15, 0.4


class Languages(NamedTuple):
    foreign_share: float
    commonest: str  # The ISO 639 code of the commonest foreign language, if there is one.

    @property
    def needs_multilingual(self) -> bool:
        return self.foreign_share >= _NOTABLE_SHARE

    @property
    def main(self) -> str:
        """The ISO 639 code of the language that most texts are in. Unclear ones are English."""
        return self.commonest if self.foreign_share >= _MAIN_SHARE else "en"

    def __str__(self) -> str:
        if not self.needs_multilingual:
            return "the texts are in English, or in no clear language"
        return f"{self.foreign_share:.0%} of the texts are in another language ({self.commonest})"


def languages_of(pairs: Pairs) -> Languages:
    """Identifies the language of each text in a sample of `pairs`."""
    return languages_in([text for pair in pairs.sample(_SAMPLED_PAIRS) for text in pair])


def languages_in(texts: list[str]) -> Languages:
    """Identifies the language of each text in a sample of `texts`."""
    texts = [text[:_CHARACTERS] for text in texts[:: -(-len(texts) // (2 * _SAMPLED_PAIRS)) or 1]]
    foreign = collections.Counter[str]()
    for text in texts:
        ranked = _identifier().rank(text)
        language, likelihood = ranked[0]
        if likelihood > _ODDS * dict(ranked)["en"] and language != "zxx":  # zxx is "no language".
            foreign[language] += 1
    return Languages(
        foreign.total() / max(len(texts), 1), max(foreign, key=foreign.__getitem__, default="")
    )


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # A JAX install does without it.

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
