"""The web application: routes, error answers, and the headers that keep a page to itself."""

from collections.abc import Awaitable, Callable
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from odolake_collector.home import Home
from odolake_collector.web import tables
from odolake_collector.web.access import Caller, Site, signed_in
from odolake_collector.web.failures import Retrying
from odolake_collector.web.pages import faults, fleet, map, pipeline, routes, signals, trip, vehicle
from odolake_collector.web.replies import reply

STREET_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
_STATIC = Path(__file__).with_name("static")
_TENANT = "/api/v1/{tenant}"


class Refusal(BaseModel):
    detail: str


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": meaning}
    for status, meaning in {
        401: "No token, or one that is unknown, expired or revoked.",
        403: "The token's role does not allow this.",
        404: "It does not exist, or is not the token's to see.",
        422: "A bad filter, or a range that is too large.",
        503: "The lake or the vault cannot be read just now.",
    }.items()
}


def create_app(home: Home, tiles_url: str = STREET_TILES) -> FastAPI:
    app = FastAPI(
        title="odolake",
        version=version("odolake"),
        responses=_REFUSALS,
        redirect_slashes=False,
        docs_url=None,  # both viewers load their code from other hosts
        redoc_url=None,
    )
    app.state.site = Site(home, tiles_url)
    app.add_api_route("/api/v1/session", session, tags=["session"])
    for page in (fleet, vehicle, trip, map, routes, signals, faults, pipeline):
        app.include_router(page.router, prefix=f"{_TENANT}/pages", tags=["pages"])
    app.include_router(tables.router, prefix=_TENANT)
    app.add_exception_handler(RequestValidationError, _bad_filters)
    _add_files(app)
    app.add_middleware(Retrying)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.middleware("http")(_guarding(tiles_url))
    return app


def session(caller: Annotated[Caller, Depends(signed_in)]) -> Response:
    """Whose token this is, and what it may open."""
    pages = ["fleet", "map", "signals", "faults", *([] if caller.is_limited else ["pipeline"])]
    return reply(
        {
            "tenant": caller.tenant.name,
            "role": caller.token.role,
            "timezone": caller.tenant.timezone,
            "location": caller.tenant.location,
            "pages": ["map", "faults"] if caller.is_partner else pages,
            "tiles_url": caller.site.tiles_url,
        }
    )


def _add_files(app: FastAPI) -> None:
    """The page's code, which holds no data and so needs no token."""
    plotly = str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))
    app.get("/", include_in_schema=False)(lambda: FileResponse(_STATIC / "index.html"))
    app.get("/plotly.min.js", include_in_schema=False)(
        lambda: FileResponse(plotly, headers={"Cache-Control": "max-age=86400"})
    )
    app.mount("/static", StaticFiles(directory=_STATIC))


def _guarding(tiles_url: str) -> Callable[..., Awaitable[Response]]:
    tiles = urlsplit(tiles_url)
    policy = (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline';"
        f" connect-src 'self' {tiles.scheme}://{tiles.netloc}; img-src 'self' data: blob:;"
        " worker-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )

    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await answer(request)
        # A browser's copy of an answer would outlive an erasure.
        is_data = request.scope["path"].startswith("/api/")
        response.headers.setdefault("Cache-Control", "no-store" if is_data else "no-cache")
        response.headers["Content-Security-Policy"] = policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "strict-origin"
        return response

    return guard


def _bad_filters(_: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    problems = [
        f"`{each['loc'][1]}`: "
        + ("there is no such filter" if each["type"] == "extra_forbidden" else each["msg"])
        for each in error.errors()
    ]
    return JSONResponse({"detail": "; ".join(problems[:10])}, 422)
