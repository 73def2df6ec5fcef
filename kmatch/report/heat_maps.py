"""The report's heat maps of the words that a matcher links. Only this part runs the model."""

import operator

import numpy as np
from keras import ops

from kmatch.data.packing import Texts, pack_pairs
from kmatch.matchers import Matcher
from kmatch.matchers.saving import load_matcher
from kmatch.report.markup import Html, figure, grid, notice, panel, shaded, tag, user_text
from kmatch.report.mistakes import pairs_table
from kmatch.storage import results
from kmatch.storage.results import Row, read_rows
from kmatch.storage.run import Run
from kmatch.tokenization.token_files import load_tokenizer
from kmatch.tokenization.tokenizers import Tokenizer

MOST_TOKENS = 30
_LONGEST_TOKEN = 20


def heat_maps(run: Run) -> list[Html]:
    """Returns maps for dev's highest score, its lowest score and its worst mistake."""
    matcher, tokenizer = load_matcher(run.best_checkpoint, "float32"), load_tokenizer(run.tokens)
    dev, score = run.evaluation_of("dev"), operator.itemgetter("score")
    examples = {
        "The highest score on dev": max(read_rows(dev / results.PREDICTIONS), key=score),
        "The lowest score on dev": min(read_rows(dev / results.PREDICTIONS), key=score),
        "The worst mistake on dev": next(read_rows(dev / results.MISTAKES), None),
    }
    return [
        tag("div", tag("h3", title), pairs_table([row]), _example(matcher, tokenizer, row))
        for title, row in examples.items()
        if row
    ]


def _example(matcher: Matcher, tokenizer: Tokenizer, row: Row) -> Html:
    texts = row["text_a"], row["text_b"]
    tokens_a, tokens_b = map(tokenizer.spell, texts)
    if not (tokens_a and tokens_b):
        return notice("One of these texts has no tokens, so there is nothing to link.")

    def encoded(text: str) -> Texts:
        token_ids, word_ids = (ids.numpy() for ids in tokenizer(ops.convert_to_tensor([text])))
        return Texts(token_ids, word_ids, np.array([token_ids.shape[1]], "int32"))

    batch = pack_pairs(np, encoded(texts[0]), encoded(texts[1]), matcher.framing)
    rows, columns = tokens_a[:MOST_TOKENS], tokens_b[:MOST_TOKENS]
    panels = []
    for name, values in matcher.alignments(batch).items():
        shown = ops.convert_to_numpy(values)[0, : len(rows), : len(columns)]
        title = f"{name.capitalize()} ({shown.min():z.2f} to {shown.max():z.2f})"
        panels.append(panel(title, _heat_map(shown, rows, columns)))
    reading = "Rows are text_a and columns text_b: a dark cell is a strong link between the two."
    if (rows, columns) != (tokens_a, tokens_b):
        reading += (
            f" This shows the first {len(rows)} × {len(columns)} of the {len(tokens_a)} × "
            f"{len(tokens_b)} tokens that the model read."
        )
    return figure(panels, reading)


def _heat_map(values: np.ndarray, rows: list[str], columns: list[str]) -> Html:
    def heading(token: str, scope: str) -> Html:
        return tag("th", user_text(token, _LONGEST_TOKEN), scope=scope)

    strongest = np.abs(values).max() or 1
    lines = [[tag("th"), *(heading(token, "col") for token in columns)]]
    for token, row in zip(rows, values, strict=True):
        cells = (shaded("", value / strongest, title=f"{value:.2f}") for value in row)
        lines.append([heading(token, "row"), *cells])
    return grid(lines, "heat")
