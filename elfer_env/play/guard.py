"""What the server refuses before it looks at a request: foreign sites, and large bodies."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from elfer_env.files import MAX_TEXT_BYTES

MAX_REQUEST_BYTES = 1_000_000

_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guard:
    """Lets in the names in `hosts`. With `0.0.0.0` among them, any plain address is ours too."""

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self.app, self.hosts = app, {host.lower() for host in hosts}

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in self.hosts:
                ipaddress.ip_address(name)  # a rebinding attack needs a name
                return bool(self.hosts & {"0.0.0.0", "::"})
        except ValueError:
            return False
        return True

    def _refusal(self, headers: Headers, path: str) -> tuple[int, str] | None:
        host, length = headers.get("host", ""), headers.get("content-length", "0")
        if not self._is_ours(host):
            return 403, "this server does not answer to that Host"
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return 403, "requests from other sites are refused"
        if "transfer-encoding" in headers or not (length.isascii() and length.isdigit()):
            return 411, "a request must state its length"
        most = MAX_TEXT_BYTES if path == "/api/records" else MAX_REQUEST_BYTES
        if len(length) > 9 or int(length) > most:
            return 413, f"a request may have {most:,} bytes at most"
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        is_http = scope["type"] == "http"
        refusal = self._refusal(Headers(scope=scope), scope["path"]) if is_http else None
        app = self.app if refusal is None else JSONResponse({"error": refusal[1]}, refusal[0])
        await app(scope, receive, with_headers)
