"""kmatch's own API, for queries against an FAQ or a saved index."""

from typing import Any

from pydantic import BaseModel, Field

from kmatch.server.refusal import Refusal
from kmatch.server.routing import TheService, dialect

router = dialect("FAQs and indexes", lambda refusal: {"error": refusal.message})


class Query(BaseModel):
    query: str
    top_k: int | None = Field(None, ge=1, description="The most results to return.")


class Entry(BaseModel):
    row: int
    text: str
    answer: str | None
    score: float


class Document(BaseModel):
    row: int
    id: str
    score: float
    passage: str
    passage_start: int
    document: dict[str, Any]


class Entries(BaseModel):
    answered: bool
    results: list[Entry]


class Documents(BaseModel):
    answered: bool
    results: list[Document]


@router.post("/v1/faqs/{name}/answer")
async def answer(name: str, request: Query, service: TheService) -> Entries:
    """Gives the best entries of a model's FAQ, or none if the best is below its cut-off."""
    served = service.model(name)
    if not (signature := served.signatures.get("match")):
        raise Refusal(f"{name!r} has no FAQ. Start the server with --candidates_file.")
    [found] = await service.run(signature.operation, [(request.query,)])
    answers = found.get("answers", [None] * len(found["ids"]))
    entries = zip(found["ids"], found["texts"], answers, found["scores"], strict=True)
    results = [
        Entry(row=row, text=text, answer=reply, score=score)
        for row, text, reply, score in entries
        if found["answered"] and row >= 0
    ]
    return Entries(answered=bool(results), results=results[: request.top_k])


@router.post("/v1/indexes/{name}/search")
async def search(name: str, request: Query, service: TheService) -> Documents:
    """Gives the best documents of a saved index, each with the passage that matches best."""
    served = service.index(name)
    service.require_within_limits(request.top_k or 0, [])
    [hits] = await service.run(served.search, [(request.query, request.top_k)])
    results = [
        Document.model_validate(hit._asdict() | {"row": hit.position, "document": hit.row})
        for hit in hits
    ]
    return Documents(answered=bool(results), results=results)
