"""OpenAI's embeddings API, and its list of models."""

import base64
from http import HTTPStatus
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, field_validator

from kmatch.server.refusal import Refusal
from kmatch.server.routing import Texts, TheService, dialect


def _error_body(refusal: Refusal) -> dict[str, Any]:
    kinds = {
        HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_error",
        HTTPStatus.INTERNAL_SERVER_ERROR: "server_error",
    }
    kind = kinds.get(refusal.status, "invalid_request_error")
    return {"error": {"message": refusal.message, "type": kind, "param": None, "code": None}}


router = dialect("OpenAI", _error_body)


class EmbeddingsRequest(BaseModel):
    model: str | None = Field(None, description="By default, the first model that embeds.")
    input: Texts | str
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = Field(None, description="If it is given, it must be the model's own.")
    input_type: Literal["query", "document"] = Field(
        "query", description="It matters only to a model that has a prompt for each."
    )

    @field_validator("input", mode="before")
    @classmethod
    def _refuse_token_ids(cls, value: Any) -> Any:
        if value and isinstance(value, list) and isinstance(value[0], int | list):
            raise ValueError(
                "send texts, since OpenAI's token ids mean nothing to this model. In LangChain, "
                "pass check_embedding_ctx_length=False"
            )
        return value


class Embedding(BaseModel):
    object: Literal["embedding"] = "embedding"
    index: int
    embedding: list[float] | str


class EmbeddingsUsage(BaseModel):
    prompt_tokens: int
    total_tokens: int


class EmbeddingsReply(BaseModel):
    object: Literal["list"] = "list"
    model: str
    data: list[Embedding]
    usage: EmbeddingsUsage


@router.post("/v1/embeddings")
async def embeddings(request: EmbeddingsRequest, service: TheService) -> EmbeddingsReply:
    """Embeds each text alone, which only a bi-encoder can do."""
    served = service.model(request.model, lambda served: served.model.embeds)
    if not served.model.embeds:
        raise Refusal(f"{served.name!r} reads pairs, and has no embeddings. Use /v2/rerank.")
    signature = served.signatures["embed"]
    if request.input_type == "document":
        signature = served.signatures.get("embed_b", signature)
    if request.dimensions not in (None, size := len(signature.outputs["embedding"])):
        raise Refusal(
            f"The embeddings of {served.name!r} have {size} dimensions, and no other size."
        )
    texts = [request.input] if isinstance(request.input, str) else request.input
    outputs = await service.run(signature.operation, [(text,) for text in texts])
    data = [
        Embedding(index=at, embedding=_encoded(each["embedding"], request.encoding_format))
        for at, each in enumerate(outputs)
    ]
    tokens = await service.count_tokens(served, texts)
    usage = EmbeddingsUsage(prompt_tokens=tokens, total_tokens=tokens)
    return EmbeddingsReply(model=served.name, data=data, usage=usage)


@router.get("/v1/models")
async def models(service: TheService) -> dict[str, Any]:
    """Lists the names that a request may give as its model."""
    fields = {"object": "model", "created": 0, "owned_by": "kmatch"}
    return {"object": "list", "data": [{"id": name, **fields} for name in service.models]}


def _encoded(vector: np.ndarray, encoding_format: str | None) -> list[float] | str:
    if encoding_format == "base64":
        return base64.b64encode(vector.astype("<f4").tobytes()).decode()
    return vector.tolist()
