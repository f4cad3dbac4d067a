"""Puts the API, the probes and the pages behind the guard."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Security
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from workflow_engine.web import monitoring, routes
from workflow_engine.web.guard import BEARER, AccessRules, Guard
from workflow_engine.web.replies import RefusalBody, word_refusals
from workflow_engine.web.site import Site

_STATIC = Path(__file__).with_name("static")

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": RefusalBody, "description": "A refusal"},
    "503": {"model": RefusalBody, "description": "Redis does not answer, or is full"},
}

_pages = APIRouter(include_in_schema=False)


@_pages.get("/")
async def _list_page() -> FileResponse:
    return FileResponse(_STATIC / "list.html")


@_pages.get("/runs/{run_id}")
async def _run_page() -> FileResponse:
    return FileResponse(_STATIC / "run.html")


@_pages.get("/schedules/{name}")
async def _schedule_page() -> FileResponse:
    return FileResponse(_STATIC / "schedule.html")


def create_app(site: Site, rules: AccessRules) -> FastAPI:
    app = FastAPI(
        title="Workflow engine",
        version=version("workflow-engine"),
        docs_url=None,  # These two pages would load their scripts from a CDN.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.site = site
    for router in (routes.starts, routes.router):
        app.include_router(
            router, prefix="/api", dependencies=[Security(BEARER)], responses=_REFUSALS
        )
    app.include_router(monitoring.router)
    app.include_router(_pages)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_middleware(Guard, rules)
    word_refusals(app)
    return app
