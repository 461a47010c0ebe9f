"""Read and validate the body of a translation request."""

import json

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, ValidationError

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import lines_in
from onmt_modular.limits import MAX_REQUEST_BYTES


class TranslationRequest(BaseModel):
    """The JSON body of `POST /api/translate`."""

    model_config = ConfigDict(extra="forbid")

    model: str
    text: str | list[str]

    def lines(self) -> list[str]:
        """Return the lines to translate. A single string is split as a file would be."""
        try:
            return lines_in(self.text) if isinstance(self.text, str) else self.text
        except ModularError as error:
            raise HTTPException(422, str(error)) from None


async def read_request(request: Request) -> TranslationRequest:
    """Return the parsed body, or raise the HTTP error that says what is wrong with it."""
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_REQUEST_BYTES:
            raise HTTPException(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes at most.")
    # This keeps foreign pages out: browsers send JSON across sites only with the server's consent.
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise HTTPException(415, "Send the header Content-Type: application/json.")
    try:
        return TranslationRequest.model_validate(json.loads(body))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['loc'][0]} {first['msg']}" if first["loc"] else first["msg"]
        raise HTTPException(422, f'Send {{"model": NAME, "text": TEXT}}. {problem}') from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(422, f"The body is not JSON in UTF-8: {error}.") from None
