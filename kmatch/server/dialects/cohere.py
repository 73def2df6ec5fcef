"""Cohere's rerank API, version 2. Version 1 shares its path with Jina's, and is in that file."""

import uuid

from pydantic import BaseModel, Field

from kmatch.server import reranking
from kmatch.server.routing import Texts, TheService, dialect

router = dialect("Cohere", lambda refusal: {"message": refusal.message})


class CohereRequest(BaseModel):
    model: str | None = Field(None, description="By default, the first model that can rank.")
    query: str
    documents: Texts
    top_n: int | None = Field(None, ge=1, description="By default, all the documents.")


class CohereResult(BaseModel):
    index: int
    relevance_score: float


class CohereReply(BaseModel):
    id: str
    results: list[CohereResult]


@router.post("/v2/rerank")
async def rerank(request: CohereRequest, service: TheService) -> CohereReply:
    """Ranks the documents for the query, best first, with scores from 0 to 1."""
    served = service.model(request.model, reranking.can_rank)
    best = await reranking.rerank(service, served, request.query, request.documents, request.top_n)
    results = [CohereResult(index=each.position, relevance_score=each.relevance) for each in best]
    return CohereReply(id=str(uuid.uuid4()), results=results)
