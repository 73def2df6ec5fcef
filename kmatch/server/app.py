"""The ASGI application: every dialect, with health, metrics and the OpenAPI page."""

import importlib.metadata

import prometheus_client
from fastapi import Depends, FastAPI, Response
from fastapi.security import HTTPBearer

from kmatch.server.dialects import ROUTERS
from kmatch.server.routing import TheService, dialect
from kmatch.server.service import Service

_monitoring = dialect("Monitoring", lambda refusal: {"error": refusal.message})


@_monitoring.get("/metrics", response_class=Response)
async def metrics(service: TheService) -> Response:
    """Counts of requests, batches and versions, in Prometheus' format."""
    page = prometheus_client.generate_latest(service.metrics.registry)
    return Response(page, media_type=prometheus_client.CONTENT_TYPE_LATEST)


async def health() -> dict[str, str]:
    """Answers once the models are warm. It needs no key."""
    return {"status": "ok"}


def make_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="kmatch",
        version=importlib.metadata.version("kmatch"),
        redoc_url=None,
        lifespan=lambda _: service.running(),
    )
    app.state.service = service
    # `routing` checks the key, before it reads a body. This gives the OpenAPI page a field for it.
    key_field = [Depends(HTTPBearer(auto_error=False))] if service.access.key else []
    for router in (*ROUTERS, _monitoring):
        app.include_router(router, dependencies=key_field)
    app.add_api_route("/health", health, tags=_monitoring.tags)
    return app
