"""TMX: units with any number of languages."""

from functools import cache
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories.inline import unit_from
from onmt_modular.formats.memories.markup import elements
from onmt_modular.formats.memories.sides import OtherLanguagesError, fitting
from onmt_modular.formats.memories.units import Languages, Skip, Units
from onmt_modular.storage import StrPath
from onmt_modular.text.languages import base_language

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_ANY_LANGUAGE = "*all*"


def units(path: StrPath, languages: Languages, encoding: str) -> Units:
    """Yield each unit. `encoding` is not used, since XML names its own."""
    header_source, seen, found = None, set[str](), False
    lacking = 0  # counted at the end, since a file in other languages is skipped as a whole

    @cache
    def choose(present: tuple[str, ...]) -> Languages:
        seen.update(present)
        if len(present) < 2:
            return None, None
        source, target = _wanted(languages, header_source, seen, path)
        return fitting(source, present, path), fitting(target, present, path)

    for element in elements(path, "header", "tu"):
        if element.tag.endswith("header"):
            if element.get("srclang") != _ANY_LANGUAGE:
                header_source = element.get("srclang")
            continue
        segments = _segments(element)
        source, target = choose(tuple(segments))
        if source and target and source != target:
            found = True
            yield unit_from(segments[source], segments[target], (source, target))
        else:
            lacking += 1
    if len(seen) > 1 and not found:
        asked = " with ".join(filter(None, languages)) or "unit with two languages"
        raise OtherLanguagesError(f"{path} has no {asked}, only {', '.join(sorted(seen))}.")
    for _ in range(lacking):
        yield Skip.UNTRANSLATED


def _segments(unit: Any) -> dict[str, Any]:
    """Return the first segment of each language."""
    segments: dict[str, Any] = {}
    for variant in unit.iterfind("{*}tuv"):
        if (segment := variant.find("{*}seg")) is not None:
            segments.setdefault(variant.get(_LANG) or variant.get("lang", ""), segment)
    return segments


def _wanted(
    languages: Languages, header_source: str | None, seen: set[str], path: StrPath
) -> tuple[str, str]:
    """Complete the wanted languages, if the file leaves only one way to do so."""
    source, target = languages
    if source and target:
        return source, target
    if known := source or target or header_source:
        others = set(map(base_language, seen)) - {base_language(known)}
        others = others or {code.lower() for code in seen} - {known.lower()}
        if len(others) == 1:
            return (others.pop(), known) if target else (known, others.pop())
    raise ModularError(f"{path} has {', '.join(sorted(seen))}. Set `src_lang` and `tgt_lang`.")
