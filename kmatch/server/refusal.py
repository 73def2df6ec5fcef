"""The exception for a request that is not served."""

from http import HTTPStatus


class Refusal(Exception):
    """Its `message` goes to the client, in the shape of the dialect that it spoke."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.message, self.status = message, status
