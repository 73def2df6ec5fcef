"""The words that comparing two texts without labels relies on. All are case-folded."""

import re


def _meanings(pairs: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in pairs.split())


# Each of these is read as the word after its sign.
SYNONYMS = _meanings(
    """
    ltd=limited inc=incorporated corp=corporation co=company bros=brothers dept=department
    intl=international assn=association univ=university inst=institute mfg=manufacturing
    ctr=center centre=center street=st saint=st ave=avenue av=avenue rd=road blvd=boulevard
    drive=dr doctor=dr ln=lane pl=place hwy=highway apt=apartment ste=suite mt=mount
    north=n south=s east=e west=w junior=jr senior=sr versus=vs cannot=not
    two=2 three=3 four=4 five=5 six=6 seven=7 eight=8 nine=9 ten=10 eleven=11 twelve=12
    ii=2 iii=3 iv=4 vi=6 vii=7 viii=8
    """
)
# Naming another one of these is like giving another number.
DATES = frozenset(
    """
    january february march april june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday
    """.split()  # noqa: SIM905
)
# Adding one of these to a name makes it the name of something else, however much else agrees.
VARIANTS = frozenset("pro max mini plus lite ultra xl xxl xs jr sr + #".split())  # noqa: SIM905
# A size or a year is shared by many products, so it does not identify one.
QUANTITY = re.compile(
    r"[\d.]+([kmcµ]?[gml]|[kmgt]b|[kmg]?hz|k?w|v|m?ah|oz|lbs?|in|ft|pk|pack|x|p)|(19|20)\d\d"
)
# Two spellings of one name or address often differ in these.
INCIDENTAL = frozenset(
    """
    the an and of at limited incorporated corporation company llc plc gmbh
    st avenue road boulevard dr lane place
    """.split()  # noqa: SIM905
)

NEGATIONS = frozenset(
    """
    not no never without unable neither nor non nicht kein keine keinen keiner nie ohne pas jamais
    sans nunca sin nao sem senza niet geen zonder ikke inte не нет без 不 没 无 未 非 無 안 못
    """.split()  # noqa: SIM905
)
# Two words that differ only in these prefixes are opposites, as "enable" and "disable" are.
OPPOSING_PREFIXES = ("", "un", "dis", "de", "non", "in", "im", "en", "ex", "out", "up", "down")
OPPOSITES = _meanings(
    "on=off before=after add=remove open=close start=stop buy=sell more=less best=worst"
)
# The order of the words around these does not matter.
CONJUNCTIONS = frozenset("and or vs with und oder et ou y o и или 和 与 或".split())  # noqa: SIM905

# One person or place often has several of these, so another value here is no conflict.
CONTACT_COLUMN = re.compile(r".*(phone|telefon|mobile|fax|email|zip|postcode|postal).*|tel|url")
