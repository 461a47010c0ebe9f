"""XLIFF 1.2 and 2."""

from collections.abc import Iterator
from typing import Any

from onmt_modular.storage import StrPath
from onmt_modular.text.lines import Pair
from onmt_modular.text.memories import Languages
from onmt_modular.text.memories.markup import elements, segment_text
from onmt_modular.text.memories.sides import is_reversed

_UNTRANSLATED = ("new", "needs-translation", "initial")


def pairs(path: StrPath, languages: Languages, encoding: str) -> Iterator[Pair]:
    """XML names its own encoding."""
    for unit in elements(path, "trans-unit", "unit"):
        settings: dict[str, str] = {}
        for element in (unit, *unit.iterancestors()):
            settings = {**element.attrib, **settings}
        if settings.get("translate") == "no":
            continue
        stated = (
            settings.get("source-language") or settings.get("srcLang"),
            settings.get("target-language") or settings.get("trgLang"),
        )
        swap = is_reversed(stated, languages, path)
        for source, target in _segments(unit):
            if written := segment_text(target):
                yield (written, segment_text(source)) if swap else (segment_text(source), written)


def _segments(unit: Any) -> Iterator[tuple[Any, Any]]:
    for holder in unit.findall("{*}segment") or [unit]:
        source, target = holder.find("{*}source"), holder.find("{*}target")
        if source is None or target is None:
            continue
        if holder.get("state", target.get("state")) in _UNTRANSLATED:
            continue
        sources = _sentences(holder.find("{*}seg-source"))
        targets = _sentences(target)
        matched = [(sources[key], targets[key]) for key in sources if key in targets]
        yield from matched or [(source, target)]


def _sentences(element: Any) -> dict[str, Any]:
    marks = () if element is None else element.iterfind(".//{*}mrk[@mtype='seg']")
    return {mark.get("mid"): mark for mark in marks}
