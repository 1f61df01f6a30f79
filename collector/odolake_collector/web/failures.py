"""Requests that storage fails: answered from a new snapshot if that mends it, else with 503."""

import logging
from dataclasses import dataclass

import pyarrow as pa
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from odolake_collector.lake.retry import raced
from odolake_wire.errors import OdolakeError

UNREADABLE = (OdolakeError, OSError, pa.ArrowInvalid)  # the last is a file that is damaged
_ATTEMPTS = 5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Retrying:
    """Routes only read, and have all their rows before they send any, so each may run again."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("path", "").startswith("/api/"):
            await self.app(scope, receive, send)
            return
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await self.app(dict(scope), receive, send)
                return
            except UNREADABLE as error:
                if attempt == _ATTEMPTS or not raced(error):
                    _log.warning("%s", error)  # it may name paths and buckets, so only here
                    break
        detail = "the lake or the vault cannot be read; the server's log says why"
        await JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})(scope, receive, send)
