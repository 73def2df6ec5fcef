"""The rerank API of Hugging Face's text-embeddings-inference, whose requests name no model."""

from http import HTTPStatus

from pydantic import BaseModel, Field

from kmatch.server import reranking
from kmatch.server.refusal import Refusal
from kmatch.server.routing import Texts, TheService, dialect


def _error_body(refusal: Refusal) -> dict[str, str]:
    kinds = {
        HTTPStatus.TOO_MANY_REQUESTS: "Overloaded",
        HTTPStatus.INTERNAL_SERVER_ERROR: "Backend",
    }
    return {"error": refusal.message, "error_type": kinds.get(refusal.status, "Validation")}


router = dialect("text-embeddings-inference", _error_body)


class TEIRequest(BaseModel):
    query: str
    texts: Texts
    raw_scores: bool = Field(False, description="Give the model's own scores, not 0 to 1.")
    return_text: bool = False


class TEIResult(BaseModel):
    index: int
    score: float
    text: str | None = None


@router.post("/rerank", response_model_exclude_none=True)
async def rerank(request: TEIRequest, service: TheService) -> list[TEIResult]:
    """Ranks all the texts for the query, best first, with the first model that can rank."""
    return await _rerank(request, service, None)


@router.post("/models/{name}/rerank", response_model_exclude_none=True)
async def rerank_by_name(name: str, request: TEIRequest, service: TheService) -> list[TEIResult]:
    """Does the same with the named model, for a client whose base URL ends in `/models/NAME`."""
    return await _rerank(request, service, name)


async def _rerank(request: TEIRequest, service: TheService, name: str | None) -> list[TEIResult]:
    served = service.model(name, reranking.can_rank)
    return [
        TEIResult(
            index=each.position,
            score=each.score if request.raw_scores else each.relevance,
            text=request.texts[each.position] if request.return_text else None,
        )
        for each in await reranking.rerank(service, served, request.query, request.texts, None)
    ]
