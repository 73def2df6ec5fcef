"""Hides ten facts at ten depths of one long document, and searches for each in other words.

The filler and the 99 other documents are WikiQA's sentences. The facts are model-written.
"""

from pathlib import Path

import kmatch

LONG_WORDS, OTHER_WORDS, OTHERS = 20_000, 500, 99
FACTS = {
    "Who looks after the spare key to the server room?": (
        "The backup key for the machine hall is kept by the night porter."
    ),
    "How much do staff get back when they cycle to work?": (
        "Employees who commute by bicycle are reimbursed twenty cents a mile."
    ),
    "Why did the harbour bridge shut in winter?": (
        "Ice on its cables forced the closure of the span across the port last January."
    ),
    "Which medicine must not be taken with grapefruit?": (
        "Patients on the new cholesterol drug should avoid citrus juice."
    ),
    "When may tenants make noise with power tools?": (
        "Residents are allowed to drill and hammer only on weekday mornings."
    ),
    "What killed the bees at the orchard?": (
        "A mite infestation wiped out every hive among the apple trees."
    ),
    "How long is the guarantee on the coffee maker?": (
        "The espresso machine is covered against defects for three years."
    ),
    "Where were the stolen paintings recovered?": (
        "Police found the missing canvases hidden in a farmhouse attic."
    ),
    "What should I do if the oven smells of gas?": (
        "On noticing a leak from the cooker, open the windows and turn off the supply valve."
    ),
    "Can I bring my dog on the ferry?": "Pets may travel on the boat if they stay on a leash.",
}


def measure(data_dir: Path, _work_dir: Path) -> None:
    lines = (data_dir / "wikiqa/WikiQA-train.txt").read_text("utf-8").splitlines()
    sentences = iter(dict.fromkeys(line.split("\t")[1] for line in lines))

    def text(words: int) -> str:
        taken = [next(sentences)]
        while sum(len(each.split()) for each in taken) < words:
            taken.append(next(sentences))
        return " ".join(taken)

    half = LONG_WORDS // len(FACTS) // 2
    long = " ".join(f"{text(half)} {fact} {text(half)}" for fact in FACTS.values())
    index = kmatch.index([*(text(OTHER_WORDS) for _ in range(OTHERS)), long])
    best = [hits[0] for hits in index.search_all(list(FACTS))]
    first = sum(hit.position == OTHERS for hit in best)
    named = sum(fact in hit.passage for fact, hit in zip(FACTS.values(), best, strict=True))
    print(
        f"Of {len(FACTS)} facts, {first} put the long document first, and {named} name the passage"
    )
