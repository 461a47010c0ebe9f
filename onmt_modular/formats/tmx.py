"""Read TMX files, whose units may have any number of languages."""

from functools import cache
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.formats.direction import OtherLanguagesError, best_language_match
from onmt_modular.formats.inline_codes import plain_text_unit
from onmt_modular.formats.units import Languages, Skip, Units
from onmt_modular.formats.xml_stream import iter_elements
from onmt_modular.storage import StrPath
from onmt_modular.text.languages import base_language

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_ANY_LANGUAGE = "*all*"


def read_units(path: StrPath, languages: Languages, encoding: str) -> Units:
    """Yield each unit. `encoding` is not used, since XML names its own."""
    header_source = None
    seen_languages: set[str] = set()
    found_pair = False
    # These are reported at the end, since a file in other languages is skipped as a whole.
    incomplete_units = 0

    @cache
    def choose_languages(present: tuple[str, ...]) -> Languages:
        seen_languages.update(present)
        if len(present) < 2:
            return None, None
        source, target = _complete_languages(languages, header_source, seen_languages, path)
        return best_language_match(source, present, path), best_language_match(
            target, present, path
        )

    for element in iter_elements(path, "header", "tu"):
        if element.tag.endswith("header"):
            if element.get("srclang") != _ANY_LANGUAGE:
                header_source = element.get("srclang")
            continue
        segments = _segments_by_language(element)
        source, target = choose_languages(tuple(segments))
        if source and target and source != target:
            found_pair = True
            yield plain_text_unit(segments[source], segments[target], (source, target))
        else:
            incomplete_units += 1
    if len(seen_languages) > 1 and not found_pair:
        asked = " with ".join(filter(None, languages)) or "unit with two languages"
        raise OtherLanguagesError(
            f"{path} has no {asked}, only {', '.join(sorted(seen_languages))}."
        )
    for _ in range(incomplete_units):
        yield Skip.UNTRANSLATED


def _segments_by_language(unit: Any) -> dict[str, Any]:
    """Return the first segment of each language."""
    segments: dict[str, Any] = {}
    for variant in unit.iterfind("{*}tuv"):
        if (segment := variant.find("{*}seg")) is not None:
            segments.setdefault(variant.get(_LANG) or variant.get("lang", ""), segment)
    return segments


def _complete_languages(
    languages: Languages, header_source: str | None, seen_languages: set[str], path: StrPath
) -> tuple[str, str]:
    """Complete the wanted languages, if the file leaves only one way to do so."""
    source, target = languages
    if source and target:
        return source, target
    if known := source or target or header_source:
        others = set(map(base_language, seen_languages)) - {base_language(known)}
        if not others:  # the file has variants of one language, such as en-US and en-GB
            others = {code.lower() for code in seen_languages} - {known.lower()}
        if len(others) == 1:
            return (others.pop(), known) if target else (known, others.pop())
    raise ModularError(
        f"{path} has {', '.join(sorted(seen_languages))}. Set `src_lang` and `tgt_lang`."
    )
