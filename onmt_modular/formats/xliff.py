"""Read XLIFF 1.2 and 2, and the dialects of Trados, memoQ and Phrase."""

import os
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from onmt_modular.formats.direction import OtherLanguagesError, is_reversed
from onmt_modular.formats.inline_codes import plain_text_unit
from onmt_modular.formats.units import Languages, Skip, Unit, Units
from onmt_modular.formats.xml_stream import iter_elements
from onmt_modular.storage import StrPath

_UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
_FINISHED_STATES = ("translated", "reviewed", "final", "signed-off")
_SUGGESTIONS = ("fuzzy-match", "mt-suggestion", "tm-suggestion", "leveraged-mt")
_TRADOS_CONFIRMED = ("Translated", "ApprovedTranslation", "ApprovedSignOff")
_MEMOQ = "{MQXliff}"
_PHRASE = "{http://www.memsource.com/mxlf/2.0}"


def read_units(path: StrPath, languages: Languages, encoding: str) -> Units:
    """Yield each segment. `encoding` is not used, since XML names its own."""
    must_swap = cache(lambda stated: is_reversed(stated, languages, path))
    is_phrase = ".mxliff" in os.path.basename(path).lower()
    mismatches: dict[Languages, OtherLanguagesError] = {}
    found_languages = False
    for unit in iter_elements(path, "trans-unit", "unit"):
        settings = _inherited_attributes(unit)
        stated = (
            settings.get("source-language") or settings.get("srcLang"),
            settings.get("target-language") or settings.get("trgLang"),
        )
        try:
            swap = must_swap(stated)
        except OtherLanguagesError as error:  # each <file> has languages of its own
            mismatches[stated] = error
            continue
        found_languages = True
        if settings.get("translate") == "no":
            yield Skip.NOT_FOR_TRANSLATION
            continue
        has_text_tags = is_phrase or f"{_PHRASE}confirmed" in settings
        phrase_codes = _phrase_codes(unit) if has_text_tags else None
        for segment in _unit_segments(unit, stated, phrase_codes):
            yield segment.reversed() if swap and isinstance(segment, Unit) else segment
    for mismatch in mismatches.values():
        if not (found_languages and all(languages)):
            raise mismatch
        yield Skip.OTHER_LANGUAGE


def _inherited_attributes(unit: Any) -> dict[str, str]:
    """Return the attributes of a unit and of its ancestors. The nearest value of each wins."""
    inherited: dict[str, str] = {}
    for element in (unit, *unit.iterancestors()):
        inherited = {**element.attrib, **inherited}
    return inherited


def _unit_segments(unit: Any, stated: Languages, phrase_codes: Mapping[str, str] | None) -> Units:
    """Yield a unit's segments. XLIFF 2 wraps each in <segment>, and 1.2 marks them with <mrk>."""
    trados_states = {each.get("id"): each.attrib for each in unit.iterfind("{*}seg-defs/{*}seg")}
    for container in unit.findall("{*}segment") or [unit]:
        unfinished = _unfinished_reason(unit, container)
        for key, source, target in _sentences(container):
            if source is None or target is None:
                yield Skip.UNTRANSLATED
                continue
            pair = plain_text_unit(source, target, stated, phrase_codes)
            if isinstance(pair, Skip):
                yield pair
            elif (
                key is not None
                and (state := trados_states.get(key.replace("_x0020_", " "))) is not None
            ):
                yield _trados_skip_reason(state, pair) or pair
            else:
                yield unfinished or pair


def _sentences(container: Any) -> Iterator[tuple[str | None, Any, Any]]:
    """Yield the marked sentences with their ids, or else the whole source and target."""
    target = container.find("{*}target")
    sources, targets = _marked_sentences(container.find("{*}seg-source")), _marked_sentences(target)
    if sources.keys() & targets.keys():
        for key, source in sources.items():
            yield key, source, targets.get(key)
    else:
        yield None, container.find("{*}source"), target


def _marked_sentences(element: Any) -> dict[str, Any]:
    marks = () if element is None else element.iterfind(".//{*}mrk[@mtype='seg']")
    return {mark.get("mid"): mark for mark in marks}


def _unfinished_reason(unit: Any, container: Any) -> Skip | None:
    """Return why a target is no translation yet, by XLIFF's, memoQ's or Phrase's state."""
    if status := unit.get(f"{_MEMOQ}status"):
        if status == "Rejected":
            return Skip.REJECTED
        return None if status.endswith(("Confirmed", "Proofread")) else Skip.DRAFT
    if unit.get(f"{_PHRASE}confirmed") == "0":
        return Skip.DRAFT
    target = container.find("{*}target")
    if target is None or unit.get("approved") == "yes":
        return None
    state = container.get("state") or target.get("state", "")
    qualifier = target.get("state-qualifier", "")
    if state in _UNTRANSLATED_STATES:
        return Skip.UNTRANSLATED
    if "rejected" in state or qualifier.startswith("rejected"):
        return Skip.REJECTED
    is_suggestion = qualifier in _SUGGESTIONS and state not in _FINISHED_STATES
    return Skip.DRAFT if is_suggestion or state.startswith("needs-") else None


def _trados_skip_reason(state: Mapping[str, str], pair: Unit) -> Skip | None:
    """Return why Trados's state of a segment rules it out, if it does."""
    confirmation = state.get("conf", "")
    if confirmation.startswith("Rejected"):
        return Skip.REJECTED
    if state.get("origin") == "source" and pair.source == pair.target:
        return Skip.COPIED
    return None if confirmation in _TRADOS_CONFIRMED else Skip.DRAFT


def _phrase_codes(unit: Any) -> dict[str, str]:
    """Return what each of Phrase's numbered tags stands for."""
    marks = unit.iterfind("{*}tunit-metadata/{*}mark")
    return {mark.get("id"): mark.findtext("{*}content", "") for mark in marks}
