"""Jina's rerank API, and version 1 of Cohere's, which has the same path and a similar form."""

import uuid
from typing import Any

from pydantic import BaseModel, Field

from kmatch.formats import records
from kmatch.server import reranking
from kmatch.server.refusal import Refusal
from kmatch.server.routing import TheService, dialect

# Jina's clients read an error's `detail`, and Cohere's its `message`.
router = dialect("Jina", lambda refusal: {"detail": refusal.message, "message": refusal.message})

Document = str | dict[str, Any]


class JinaRequest(BaseModel):
    model: str | None = Field(None, description="By default, the first model that can rank.")
    query: str
    documents: list[Document] = Field(fail_fast=True)
    top_n: int | None = Field(None, ge=1, description="By default, all the documents.")
    rank_fields: list[str] | None = Field(
        None,
        max_length=records.MOST_COLUMNS,
        description="The fields to read, in a document that is an object. By default, `text`.",
    )
    return_documents: bool | None = Field(None, description="By default, true.")


class JinaResult(BaseModel):
    index: int
    relevance_score: float
    document: dict[str, Any] | None = None


class JinaUsage(BaseModel):
    total_tokens: int


class JinaReply(BaseModel):
    id: str
    model: str
    usage: JinaUsage
    results: list[JinaResult]


@router.post("/v1/rerank", response_model_exclude_unset=True)
async def rerank(request: JinaRequest, service: TheService) -> JinaReply:
    """Ranks the documents for the query, best first, with scores from 0 to 1."""
    served = service.model(request.model, reranking.can_rank)
    service.require_within_limits(len(request.documents), [request.query])
    texts = [_text(document, request.rank_fields or ["text"]) for document in request.documents]
    results = []
    for each in await reranking.rerank(service, served, request.query, texts, request.top_n):
        results.append(result := JinaResult(index=each.position, relevance_score=each.relevance))
        if request.return_documents is not False:
            document = request.documents[each.position]
            result.document = {"text": document} if isinstance(document, str) else document
    usage = JinaUsage(total_tokens=await service.count_tokens(served, [request.query, *texts]))
    return JinaReply(id=str(uuid.uuid4()), model=served.name, usage=usage, results=results)


def _text(document: Document, fields: list[str]) -> str:
    """Returns what the model reads of a document. Several fields make a record."""
    if isinstance(document, str):
        return document
    if not all(isinstance(document.get(field), str) for field in fields):
        raise Refusal(f"A document that is an object needs a string in each of {fields!r:.200}.")
    return records.joined(document[field] for field in fields)
