"""Stream the elements of an XML file in constant memory, without entities or the network."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import webencodings
from lxml import etree

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import byte_blocks
from onmt_modular.limits import MAX_XML_TEXT_BYTES
from onmt_modular.storage import StrPath

# Replaces each character that XML forbids. Unicode keeps this code point for such internal use.
FORBIDDEN = "\ufdd0"
FORBIDDEN_REFERENCE = "&#xFDD0;"

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_FORBIDDEN_RAW = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_FORBIDDEN_REFERENCES = re.compile(
    rb"&#(?:x0*(?:[0-8bcef]|1[0-9a-f]|fff[ef]|d[89a-f][0-9a-f]{2})|0*(?:[0-8]|1[124-9]|2\d|3[01]));",
    re.IGNORECASE,
)
_EMBEDDED_FILE = re.compile(rb"(<(?:internal-file|skeleton)\b[^<>]*+(?<!/)>)([^<]*)")


def iter_elements(path: StrPath, *names: str) -> Iterator[Any]:
    """Yield each complete element with one of these names, and then free it."""
    try:
        blocks, encoding = _xml_blocks(path)
        parser = etree.XMLPullParser(
            tag=[f"{{*}}{name}" for name in names],
            encoding=encoding,
            resolve_entities=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
        for block in blocks:
            parser.feed(block)
            for _, element in parser.read_events():
                if (entity := next(element.iter(etree.Entity), None)) is not None:
                    raise ModularError(
                        f"{path}, line {element.sourceline}: {entity} is not expanded."
                    )
                yield element
                _free(element)
        parser.close()
    except etree.XMLSyntaxError as error:
        raise ModularError(f"{path} is not well-formed XML: {error.msg}.") from None
    except UnicodeDecodeError as error:
        raise ModularError(
            f"{path} starts as {error.encoding}, but does not go on so. Is it cut off?"
        ) from None


def local_name(name: str) -> str:
    """Return a tag's or an attribute's name without its namespace."""
    return name.rpartition("}")[2]


def attributes(element: Any) -> dict[str, str]:
    """Return the attributes by their local names, since tools differ in their namespaces."""
    return {local_name(name): value for name, value in element.items()}


def _free(element: Any) -> None:
    """Clear an element, and delete all that came before it in the tree."""
    element.clear()
    while (parent := element.getparent()) is not None:
        while element.getprevious() is not None:
            del parent[0]
        element = parent


def _xml_blocks(path: StrPath) -> tuple[Iterator[bytes], str | None]:
    """Return the bytes to parse, and their encoding if a byte-order mark gives it."""
    rest = byte_blocks(path)
    first = next(rest, b"")
    blocks = chain([first], rest)
    if first.startswith(_BYTE_ORDER_MARKS) and not first.startswith(codecs.BOM_UTF32_LE):
        texts, _ = webencodings.iter_decode(blocks, "utf-8", "strict")
        return _sanitize(map(str.encode, texts), path), "utf-8"
    is_utf16_or_32 = b"\0" in first[:4]
    return blocks if is_utf16_or_32 else _sanitize(blocks, path), None


def _sanitize(blocks: Iterator[bytes], path: StrPath) -> Iterator[bytes]:
    """Remove the two things that CAT tools write and for which libxml2 refuses a whole file.

    Those are control characters, and the original document embedded as one long text.
    """
    pending = b""  # the text from the last tag on, which the next block may continue
    for block in blocks:
        text = _EMBEDDED_FILE.sub(_without_content, pending + block)
        last_tag = max(text.rfind(b"<"), 0)
        pending = text[last_tag:]
        if len(pending) > MAX_XML_TEXT_BYTES:
            raise ModularError(f"{path} has a text of over {MAX_XML_TEXT_BYTES // 10**6} MB.")
        yield _mark_forbidden(text[:last_tag])
    yield _mark_forbidden(pending)


def _without_content(embedded: re.Match[bytes]) -> bytes:
    """Drop an embedded file but for its line breaks, so that messages give the right line."""
    return embedded[1] + b"\n" * embedded[2].count(b"\n")


def _mark_forbidden(text: bytes) -> bytes:
    mark = FORBIDDEN_REFERENCE.encode()
    return _FORBIDDEN_RAW.sub(mark, _FORBIDDEN_REFERENCES.sub(mark, text))
