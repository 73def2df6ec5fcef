"""Who may call the server."""

import dataclasses
import hmac
import ipaddress
import os
from collections.abc import Mapping
from http import HTTPStatus
from typing import Self
from urllib.parse import urlsplit

from kmatch.errors import UserError
from kmatch.server.refusal import Refusal
from kmatch.settings.serve import KEY_VARIABLE, ServeSettings


@dataclasses.dataclass(frozen=True)
class Access:
    """Admits those who have the `key`. With none, it admits this machine's programs, or anyone."""

    key: bytes = dataclasses.field(repr=False)
    admits_anyone: bool

    @classmethod
    def of(cls, settings: ServeSettings) -> Self:
        """Reads the key from the environment, and refuses to open a server by accident."""
        key = os.fsencode(os.environ.get(KEY_VARIABLE, "").strip())
        if not (key or settings.allow_no_key or _is_loopback(settings.host)):
            raise UserError(
                f"Other machines can reach `host={settings.host}`. Set {KEY_VARIABLE} to a secret "
                "that clients must send, or pass `allow_no_key=True` to serve anyone."
            )
        return cls(key, settings.allow_no_key)

    def __str__(self) -> str:
        if self.key:
            return f"for clients with the key in {KEY_VARIABLE}"
        return "for anyone" if self.admits_anyone else "for this machine"

    def require(self, headers: Mapping[str, str]) -> None:
        """Refuses a request with these headers, unless it is admitted."""
        if self.key:
            sent = headers.get("authorization", "")
            sent = sent[len("bearer ") :].strip() if sent.lower().startswith("bearer ") else sent
            if not hmac.compare_digest(sent.encode("latin-1"), self.key):
                message = "Send the server's key in the header 'Authorization: Bearer KEY'."
                raise Refusal(message, HTTPStatus.UNAUTHORIZED)
        elif not (self.admits_anyone or _is_local(headers)):
            raise Refusal(
                "With no key, this server answers only to localhost, and to no other site's pages. "
                f"Behind a proxy, start it with {KEY_VARIABLE} or --allow_no_key.",
                HTTPStatus.FORBIDDEN,
            )


def _is_local(headers: Mapping[str, str]) -> bool:
    """Any site that the user visits can reach the loopback address, but these headers name it."""
    urls = f"//{headers.get('host', 'localhost')}", headers.get("origin", "//localhost")
    try:
        return all(_is_loopback(urlsplit(url).hostname or "") for url in urls)
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
