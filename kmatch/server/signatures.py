"""What a model computes, under the names and with the outputs of a SavedModel's signatures.

They are built on `Model`'s methods, so a run or a hub model has them as an export does.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.inference.model import DOCUMENT, QUERY, Encoded, Model
from kmatch.inference.runtime import Outputs
from kmatch.server.batching import Operation, Row, query_size, text_size
from kmatch.tokenization.vocabulary import sides_differ

DEFAULT = "serving_default"
SAMPLE_TEXTS = ["How do I reset my password?", "Use the link on the sign-in page."]
_WARM_UP_ROWS = (1, 4)


class Signature(NamedTuple):
    """Its `operation` takes a tuple of the inputs a row, and gives a dict of the outputs."""

    inputs: dict[str, Any]  # A sample of each input, which is a text or a vector.
    outputs: dict[str, Any]  # What the samples gave.
    operation: Operation


def signatures_of(model: Model, faq: Callable[[list[str]], Outputs] | None) -> dict[str, Signature]:
    """Returns the model's signatures, each warmed up and seen to give finite numbers.

    `faq` computes `match`, if the model has an FAQ.
    """
    pair = dict(zip(("text_a", "text_b"), SAMPLE_TEXTS, strict=True))
    found = {DEFAULT: _warmed_up(model.outputs, pair)}
    columns = model.metadata["columns"]
    if len(names := records.input_names(columns)) > 2:
        score = functools.partial(_score_records, model, len(records.names_of(columns["text_a"])))
        found["records"] = _warmed_up(score, dict.fromkeys(names, SAMPLE_TEXTS[0]))
    if model.embeds:
        has_two = sides_differ(model.metadata.get("prompts", ()))
        for name, side in [("embed", QUERY), *[("embed_b", DOCUMENT)] * has_two]:
            embed = functools.partial(_embed, model, side)
            found[name] = _warmed_up(embed, {"text": SAMPLE_TEXTS[0]})
        inputs = dict.fromkeys(("embedding_a", "embedding_b"), found["embed"].outputs["embedding"])
        found["rescore" if model.blended else "compare"] = _warmed_up(
            functools.partial(_compare, model), inputs | (pair if model.blended else {})
        )
    if faq:
        inputs = {"query": SAMPLE_TEXTS[0]}
        found["match"] = _warmed_up(lambda rows: faq(_texts(rows)), inputs, query_size)
    return found


def _warmed_up(
    compute: Callable[[list[Row]], Outputs],
    inputs: dict[str, Any],
    size_of: Callable[[Row], int] = text_size,
) -> Signature:
    def by_row(rows: list[Row]) -> list[dict[str, Any]]:
        outputs = compute(rows)
        return [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]

    operation, sample = Operation(by_row, size_of), tuple(inputs.values())
    by_row([sample])  # The first call may compile, so it says nothing of the operation's speed.
    for count in _WARM_UP_ROWS:
        outputs = operation([sample] * count)[0]
        arrays = map(np.asarray, outputs.values())
        if not all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f"):
            raise UserError("The model is damaged: its outputs are not finite numbers.")
    return Signature(inputs, outputs, operation)


def _score_records(model: Model, first_columns: int, rows: list[Row]) -> Outputs:
    sides = ((row[:first_columns], row[first_columns:]) for row in rows)
    return model.outputs([tuple(map(records.joined, pair)) for pair in sides])


def _texts(rows: list[Row]) -> list[str]:
    return [text for (text,) in rows]


def _embed(model: Model, side: str, rows: list[Row]) -> Outputs:
    return {"embedding": model.embed(_texts(rows), side)}


def _compare(model: Model, rows: list[Row]) -> Outputs:
    """Each row has two embeddings and, only if the model is blended, the two texts."""
    a, b, *texts = zip(*rows, strict=True)
    sides = zip(texts or [(), ()], (a, b), strict=True)
    return model.outputs_encoded(*(Encoded(np.array(t, object), np.stack(e)) for t, e in sides))
