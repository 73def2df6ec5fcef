"""Makes up a customer list of any size, in which some people are listed again with mistakes."""

import random

from benchmarks.records.tables import Table

_SYLLABLES = """
    an ar ba bel ber bo car chi da den do el fer ga gor han har is ja ka kin la len li lo ma man mar
    mi mo na ner no pa per ra ri ro sa sen son ta ter to va ver wa wil ya zo
""".split()  # noqa: SIM905
_STREETS = {"Street": "St", "Road": "Rd", "Avenue": "Ave", "Lane": "Ln", "Drive": "Dr"}
_REPEATED, _RELATED = 0.2, 0.1  # A relative shares the surname, the address and the phone.


def people(count: int) -> Table:
    chance = random.Random(0)

    def words(number: int, syllables: int) -> list[str]:
        return ["".join(chance.choices(_SYLLABLES, k=syllables)).title() for _ in range(number)]

    firsts, lasts, streets, towns = (
        words(1500, 2),
        words(50_000, 3),
        words(20_000, 3),
        words(500, 3),
    )
    rows: list[dict[str, str]] = []
    entities: list[str] = []
    while len(rows) < count:
        street = f"{chance.choice(streets)} {chance.choice([*_STREETS])}"
        row = {
            "name": f"{chance.choice(firsts)} {chance.choice(lasts)}",
            "address": f"{chance.randint(1, 2000)} {street}",
            "town": chance.choice(towns),
            "phone": str(chance.randrange(2 * 10**9, 10**10)),
        }
        listed = [(row, "")]
        if chance.random() < _RELATED:
            listed.append(
                (row | {"name": f"{chance.choice(firsts)} {row['name'].split()[1]}"}, "+")
            )
        while chance.random() < _REPEATED:
            listed.append((_with_mistakes(row, chance), ""))
        entities += [f"{len(rows)}{mark}" for _, mark in listed]
        rows += [each for each, _ in listed]
    return Table(rows, entities).part(chance.sample(range(count), count))


def _with_mistakes(row: dict[str, str], chance: random.Random) -> dict[str, str]:
    def mistyped(text: str) -> str:
        at = chance.randrange(len(text) - 1)
        middles = ["", text[at] * 2, chance.choice("aeiounrst")]
        return text[:at] + chance.choice(middles) + text[at + 1 :]

    name, (*street, kind) = row["name"], row["address"].split()
    mistakes = [
        {"name": mistyped(name)},
        {"name": f"{name[0]}. {name.split()[1]}"},
        {"name": ", ".join(name.upper().split()[::-1])},
        {"address": mistyped(row["address"])},
        {"address": " ".join([*street, _STREETS[kind]])},
        {"town": ""},
        {"phone": ""},
        {"phone": str(chance.randrange(2 * 10**9, 10**10))},
    ]
    first, second = chance.sample(mistakes, 2)
    return row | first | second
