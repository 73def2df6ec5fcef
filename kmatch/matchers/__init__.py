"""Matchers are the networks that score a pair. Each returns logits and a vector for each text."""

from kmatch.matchers.bert import BERT
from kmatch.matchers.bi_encoder import BiEncoder
from kmatch.matchers.decatt import DecAtt
from kmatch.matchers.lexical import Lexical
from kmatch.matchers.matcher import Matcher
from kmatch.matchers.re2 import RE2
from kmatch.matchers.ri_match import RIMatch
from kmatch.matchers.sbert import SBERT

BY_NAME: dict[str, type[Matcher]] = {
    "re2": RE2,
    "decatt": DecAtt,
    "ri_match": RIMatch,
    "sbert": SBERT,
    "bert": BERT,
    "lexical": Lexical,
}

__all__ = [
    "BERT",
    "BY_NAME",
    "RE2",
    "SBERT",
    "BiEncoder",
    "DecAtt",
    "Lexical",
    "Matcher",
    "RIMatch",
]
