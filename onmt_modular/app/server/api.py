"""The HTTP API and its page."""

import asyncio
import json
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, ValidationError

from onmt_modular.app.server.batcher import Batcher
from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.formats.lines import lines_in
from onmt_modular.hardware import available_cores
from onmt_modular.limits import MAX_REQUEST_BYTES
from onmt_modular.translation.translator import Translator, by_model
from onmt_modular.zoo.catalog import AUTO, BASE, ZooCatalog

_CHARACTERS_PER_TURN = 12_000  # for each core
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "[::1]")


class TranslationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str
    text: str | list[str]


def create_app(
    translator: Translator, models: Sequence[str] = (), hosts: Sequence[str] = ("*",)
) -> FastAPI:
    """Clients may name `models`, or else those of the zoos; never a path of their choosing."""
    offered = dict.fromkeys(models, "") or _zoo_models(translator.catalog)
    batcher = Batcher(translator.translate, cores := available_cores())
    app = FastAPI(title="onmt-modular", openapi_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=list(hosts))

    @app.exception_handler(ModularError)
    def cannot_load(request: Request, error: ModularError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 503)

    @app.get("/api/models")
    def list_models() -> dict[str, Any]:
        return {"models": [{"name": name, "summary": text} for name, text in offered.items()]}

    @app.post("/api/translate")
    async def translate(request: Request) -> dict[str, Any]:
        asked = await _read(request)
        if asked.model not in offered:
            hint = did_you_mean(asked.model[:100], offered)
            raise HTTPException(404, f"No such model.{hint} See /api/models.")
        lines, found = _lines(asked), dict[str, str]()
        names = await asyncio.to_thread(translator.route, lines, asked.model)

        async def with_model(name: str, own: list[str]) -> None:
            for turn in _turns(own, _CHARACTERS_PER_TURN * cores):
                found.update(zip(turn, await batcher.translate(turn, name), strict=True))
                if await request.is_disconnected():
                    raise HTTPException(499, "The client has left.")

        await asyncio.gather(*starmap(with_model, by_model(zip(lines, names, strict=True)).items()))
        return {"translations": [found[line] for line in lines], "models": names}

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    return app


def serve(
    models: Sequence[str] = (), host: str = "127.0.0.1", port: int = 8000, **options: Any
) -> None:
    """`options` are those of `Translator`."""
    translator = Translator(None, **options)
    for model in models:
        translator.use(model)
    # A foreign web page must not reach a private server by pointing its own name at it.
    app = create_app(translator, models, _LOOPBACK if host in _LOOPBACK else ["*"])
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or replies wait 40 ms
        print(f"Serving on http://{host}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


async def _read(request: Request) -> TranslationRequest:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_REQUEST_BYTES:
            raise HTTPException(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes at most.")
    # Browsers send JSON across sites only with the server's consent.
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise HTTPException(415, "Send the header Content-Type: application/json.")
    try:
        return TranslationRequest.model_validate(json.loads(body))
    except ValidationError as error:
        first = error.errors()[0]
        problem = " ".join([*map(str, first["loc"][:1]), first["msg"]])
        raise HTTPException(422, f'Send {{"model": NAME, "text": TEXT}}. {problem}') from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(422, f"The body is not JSON in UTF-8: {error}.") from None


def _lines(asked: TranslationRequest) -> list[str]:
    try:
        return lines_in(asked.text) if isinstance(asked.text, str) else asked.text
    except ModularError as error:
        raise HTTPException(422, str(error)) from None


def _turns(lines: list[str], characters: int) -> Iterator[list[str]]:
    """A large request goes in parts, so that others get a turn and a client can give up."""
    turn, size = [], 0
    for line in sorted(dict.fromkeys(lines), key=len):
        turn.append(line)
        if (size := size + len(line)) >= characters:
            yield turn
            turn, size = [], 0
    if turn:
        yield turn


def _zoo_models(catalog: ZooCatalog) -> dict[str, str]:
    entries = catalog.entries()
    offered = {}
    # The direction with the most entries comes first, and is the page's first choice.
    for direction, _ in Counter(name.partition("/")[0] for name in entries).most_common():
        modules = catalog.modules(direction)
        if len(modules) + bool(catalog.base(direction)) > 1:
            offered[f"{direction}/{AUTO}"] = "Picks a module for each line."
        if base := catalog.base(direction):
            offered[f"{direction}/{BASE}"] = base.listing.summary
        offered |= {entry.name: entry.listing.summary for entry in modules}
    return offered
