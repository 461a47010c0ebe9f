"""Streamed XML, and the plain text of a segment with inline tags."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath
from onmt_modular.text.lines import byte_blocks

_FORMATTING = {"bpt", "ept", "it", "ut", "bx", "ex", "sc", "ec", "sm", "em"}
_STANDALONE = {"ph", "x"}
_GAP = "\0"


def elements(path: StrPath, *names: str) -> Iterator[Any]:
    """Each such element once it is whole. It is then dropped, so memory stays flat."""
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{name}" for name in names],
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        for block in byte_blocks(path):
            parser.feed(block)
            for _, element in parser.read_events():
                for entity in element.iter(etree.Entity):
                    raise ModularError(
                        f"{path}, line {element.sourceline}: {entity} is not expanded."
                    )
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise ModularError(f"{path} is not well-formed XML: {error.msg}.") from None


def segment_text(element: Any) -> str:
    """Formatting goes and the text inside it stays. So does a placeholder such as %s or {0}."""
    first, *rest = "".join(_parts(element)).split(_GAP)
    for part in rest:  # a line break or an image may be all that parts two words
        first += " " * (first[-1:] not in " (" and part[:1].isalnum() and part[0] < "\u2e80") + part
    return first


def _parts(element: Any) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        name = etree.QName(child).localname
        if name in _STANDALONE:
            code = child.get("equiv-text") or child.get("equiv") or child.text or ""
            yield code if code and not set("<\\") & set(code) else _GAP
        elif name not in _FORMATTING:
            yield from _parts(child)
        yield child.tail or ""
