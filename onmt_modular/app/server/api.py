"""The routes of the HTTP API, and the function that serves them."""

import asyncio
import mimetypes
import socket
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from onmt_modular.app.server.batcher import Batcher
from onmt_modular.app.server.request import read_request
from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.hardware import available_cores
from onmt_modular.translation.engine_pool import RoutedLine, by_model
from onmt_modular.translation.review import Review
from onmt_modular.translation.translator import Translator
from onmt_modular.zoo.catalog import AUTO, BASE, ZooCatalog
from onmt_modular.zoo.index import split_version

# Looking for a near name is slow, so only the start of an unknown name is compared.
_COMPARED_NAME_CHARACTERS = 100
_PAGE_FOLDER = Path(__file__).parent / "page"
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "[::1]")


def create_app(
    translator: Translator, models: Sequence[str] = (), hosts: Sequence[str] = ("*",)
) -> FastAPI:
    """Return the web application, which answers only to the host names in `hosts`.

    It offers `models`, or else those of the zoos in any version. A client can name no other model,
    and so no path of its own choosing.
    """
    offered = dict.fromkeys(models, "") if models else _zoo_models(translator.catalog)
    batcher = Batcher(translator, cores=available_cores())
    app = FastAPI(title="onmt-modular", openapi_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=list(hosts))

    async def is_version(name: str) -> bool:
        """Return whether the name pins a version of a model on offer, perhaps a new version."""
        is_of_offered = split_version(name)[0] in offered
        return is_of_offered and bool(await asyncio.to_thread(translator.catalog.listed, name))

    @app.exception_handler(ModularError)
    def report_load_error(request: Request, error: ModularError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 503)

    @app.get("/api/models")
    def list_models() -> dict[str, Any]:
        return {"models": [{"name": name, "summary": text} for name, text in offered.items()]}

    @app.post("/api/translate")
    async def translate(request: Request) -> dict[str, Any]:
        asked = await read_request(request)
        if asked.model not in offered and (models or not await is_version(asked.model)):
            hint = did_you_mean(asked.model[:_COMPARED_NAME_CHARACTERS], offered)
            raise HTTPException(404, f"No such model.{hint} See /api/models.")
        lines = asked.lines()
        routes = await asyncio.to_thread(translator.route, lines, asked.model)
        found: dict[RoutedLine, Review] = {}

        async def translate_with(model: str, its_lines: list[str]) -> None:
            async for reviews in batcher.translate_in_parts(its_lines, model):
                found.update(((review.source, model), review) for review in reviews)
                if await request.is_disconnected():
                    raise HTTPException(499, "The client has left.")

        routed = list(zip(lines, routes, strict=True))
        groups = by_model(routed)
        await asyncio.gather(*(translate_with(model, group) for model, group in groups.items()))
        reviews = [found[each] for each in routed]
        return {
            "translations": [review.translation for review in reviews],
            "models": routes,
            "reviews": [
                {"model": each.model, "score": each.score, "flags": each.flags, "match": each.match}
                for each in reviews
            ],
        }

    # The registry of Windows may call a script plain text, which browsers refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=_PAGE_FOLDER, html=True))
    return app


def serve(
    models: Sequence[str] = (), host: str = "127.0.0.1", port: int = 8000, **options: Any
) -> None:
    """Serve the API and the page until interrupted. `options` are those of `Translator`."""
    translator = Translator(None, serving=True, **options)
    for model in models:
        translator.use(model)
    # A foreign web page must not reach a private server by pointing its own name at it.
    app = create_app(translator, models, _LOOPBACK if host in _LOOPBACK else ["*"])
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        # Nagle's algorithm would hold each reply back for 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(f"Serving on http://{host}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _zoo_models(catalog: ZooCatalog) -> dict[str, str]:
    """Return the summary of each model in the zoos, by name."""
    entries = catalog.entries()
    offered = {}
    # The direction with the most entries comes first, and is the page's first choice.
    for direction, _ in Counter(name.partition("/")[0] for name in entries).most_common():
        modules = catalog.modules(direction)
        base = catalog.base(direction)
        choices = [base, *modules] if base else modules
        if len(choices) > 1:
            offered[f"{direction}/{AUTO}"] = "Picks a module for each line."
        if base:
            offered[f"{direction}/{BASE}"] = base.listing.summary
        offered |= {entry.name: entry.listing.summary for entry in modules}
    return offered
