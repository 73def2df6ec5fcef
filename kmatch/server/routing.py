"""What happens around every request: access, the body's limits, errors and metrics."""

import asyncio
import logging
import time
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from http import HTTPStatus
from typing import Annotated, Any

import pydantic
import pydantic_core
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from kmatch.server.refusal import Refusal
from kmatch.server.service import Service

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
# Without `fail_fast`, a long list of wrong values would take seconds to describe.
Texts = Annotated[list[str], pydantic.Field(fail_fast=True)]

_BODY_SECONDS = 60
_CLIENT_LEFT = 499  # This status is only counted, since no one is there to receive it.
_ERROR_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
}

log = logging.getLogger(__name__)


async def _service(request: Request) -> Service:
    return request.app.state.service


TheService = Annotated[Service, Depends(_service)]


def dialect(title: str, error_body: Callable[[Refusal], dict[str, Any]]) -> APIRouter:
    """Returns the router for one API's routes, whose errors take the shape of `error_body`."""

    class Route(APIRoute):
        def get_route_handler(self) -> Handler:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                service, start = await _service(request), time.perf_counter()
                response = await _respond(request, service, handle, error_body)
                service.metrics.requests.labels(self.path, response.status_code).inc()
                if response.status_code == HTTPStatus.OK:
                    seconds = time.perf_counter() - start
                    service.metrics.request_seconds.labels(self.path).observe(seconds)
                return response

            return guarded

    example = {"application/json": {"example": error_body(Refusal("What is wrong."))}}
    refused = {"description": "The request is refused, or past a limit.", "content": example}
    return APIRouter(tags=[title], route_class=Route, responses={"4XX": refused})


def invalid(errors: Sequence[Any]) -> Refusal:
    """Words the first of pydantic's errors, without repeating the request's texts."""
    place = ".".join(str(part)[:100] for part in errors[0]["loc"])
    return Refusal(f"{place}: {errors[0]['msg']}.")


async def _respond(
    request: Request, service: Service, handle: Handler, error_body: Callable[[Refusal], Any]
) -> Response:
    try:
        service.access.require(request.headers)
        body = await _read_body(request, service.settings.max_body_bytes)
        return await _unless_client_leaves(request, handle(_JSONRequest(request, body)))
    except ClientDisconnect:
        return Response(status_code=_CLIENT_LEFT)
    except Refusal as error:
        refusal = Refusal(error.message, error.status)  # A copy holds no traceback, and no model.
    except RequestValidationError as error:
        refusal = invalid(error.errors())
    except Exception as error:
        # The error's own message is left out, since it may quote a user's text.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error(f"A request failed with {type(error).__name__}:\n{frames}")
        refusal = Refusal("The server failed. See its log.", HTTPStatus.INTERNAL_SERVER_ERROR)
    return JSONResponse(error_body(refusal), refusal.status, _ERROR_HEADERS.get(refusal.status))


async def _read_body(request: Request, most_bytes: int) -> bytes:
    def require_at_most(size: int) -> None:
        if size > most_bytes:
            message = f"A request's body may have {most_bytes:,} bytes. Split it."
            raise Refusal(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

    require_at_most(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                require_at_most(len(body))
    except TimeoutError:
        message = f"The request's body took over {_BODY_SECONDS} seconds to arrive."
        raise Refusal(message, HTTPStatus.REQUEST_TIMEOUT) from None
    return bytes(body)


class _JSONRequest(Request):
    """A request whose body is JSON whatever its header says, since `curl -d` calls it a form."""

    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__({**request.scope, "headers": [(b"content-type", b"application/json")]})
        self._bytes = body
        try:
            self._parsed = pydantic_core.from_json(body, cache_strings="keys") if body else None
        except ValueError as error:
            raise Refusal(f"The body is not JSON in UTF-8: {error}.") from None

    async def body(self) -> bytes:
        return self._bytes

    async def json(self) -> Any:
        return self._parsed


async def _unless_client_leaves(request: Request, work: Awaitable[Response]) -> Response:
    """Drops the work of a client that has given up, which would only deepen an overload."""
    # Once the body has been read, the next message can only be that the connection has closed.
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
