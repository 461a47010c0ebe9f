"""Turn a TMX or XLIFF segment with inline codes into plain text."""

import html
import re
from collections.abc import Iterator, Mapping
from typing import Any

from onmt_modular.formats.units import Languages, Skip, Unit
from onmt_modular.formats.xml_stream import (
    FORBIDDEN,
    FORBIDDEN_REFERENCE,
    attributes,
    local_name,
)
from onmt_modular.text.scripts import CJK

_FORMATTING = {"bpt", "ept", "it", "ut", "bx", "ex", "sc", "ec"}
_WRAPPING = {"g", "pc", "hi"}
_STANDALONE = {"ph", "x"}
_CODES = _FORMATTING | _STANDALONE

# Control characters mark where tags stood, since XML cannot hold them.
_GAP = "\0"  # a standalone code that leaves no text, such as an image
_FORMAT = "\1"
_SUPERSCRIPT = "\2"
_SUBSCRIPT = "\3"
_SMALL_DIGITS = {
    _SUPERSCRIPT: str.maketrans("0123456789+-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻"),
    _SUBSCRIPT: str.maketrans("0123456789+-−–", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋"),
}
_STARTS_SUPERSCRIPT = re.compile(r"<sup\b|(?<!/)superscript(?!=\W*(?:off|false))|\\super\b", re.I)
_STARTS_SUBSCRIPT = re.compile(r"<sub\b|(?<!/)subscript(?!=\W*(?:off|false))|\\sub\b", re.I)
_FORMAT_MARKS = _FORMAT + _SUPERSCRIPT + _SUBSCRIPT
_SMALL_NUMBER = re.compile(
    f"(?P<position>[{_SUPERSCRIPT}{_SUBSCRIPT}]){_FORMAT}*"
    f"(?P<digits>[-+−–0-9]+)(?=[{_GAP}{_FORMAT_MARKS}])"
)
_SPLIT_NUMBER = re.compile(f"[0-9][{_FORMAT_MARKS}]+[-−]?[0-9]")
_DELETE_FORMAT_MARKS = str.maketrans("", "", _FORMAT_MARKS)
_GAPS = re.compile(f"{_GAP}+")
_MEMOQ_VALUE = re.compile(r'<mq:\w+ [^>]*?\bval="([^"]*)"')
_PHRASE_TAG = re.compile(r"\{(\d+|[biu_^]+)>|<(?:\d+|[biu_^]+)\}|\{(\d+|j)\}")
_is_cjk = re.compile(f"[{CJK}]").match


def plain_text_unit(
    source: Any, target: Any, languages: Languages, phrase_codes: Mapping[str, str] | None = None
) -> Unit | Skip:
    """Return the unit for two segment elements, or the reason to skip it.

    Formatting is dropped. The text inside it stays, and so do placeholders such as %s or {0}.
    `phrase_codes` is given for Phrase's files, which write their tags as text.
    """
    texts = []
    for element in (source, target):
        text = "".join(_text_and_marks(element)) if len(element) else element.text or ""
        if FORBIDDEN in text or FORBIDDEN_REFERENCE in text:
            return Skip.CONTROL_CHARACTER
        if not _has_text(element):
            return Skip.UNTRANSLATED
        if phrase_codes is not None:
            text = _PHRASE_TAG.sub(lambda tag: _phrase_tag(tag, phrase_codes), text)
        if len(element) or phrase_codes is not None:
            text = _SMALL_NUMBER.sub(_in_small_digits, text)
            # Trados does not say in the segment what a tag does, and 10⁶ must not become 106.
            if _SPLIT_NUMBER.search(text):
                return Skip.SPLIT_NUMBER
            text = _GAPS.sub(_space_between_words, text.translate(_DELETE_FORMAT_MARKS))
        texts.append(text)
    return Unit(texts[0], texts[1], languages) if all(map(str.strip, texts)) else Skip.UNTRANSLATED


def _in_small_digits(number: re.Match[str]) -> str:
    return number["digits"].translate(_SMALL_DIGITS[number["position"]])


def _has_text(element: Any) -> bool:
    """Return whether a segment has text outside its codes.

    Some tools fill an untranslated target with the source's codes alone.
    """
    return bool((element.text or "").strip()) or any(
        (child.tail or "").strip() or (local_name(child.tag) not in _CODES and _has_text(child))
        for child in element
    )


def _text_and_marks(element: Any) -> Iterator[str]:
    """Yield a segment's text in order, with a mark or a placeholder for each inline code."""
    yield element.text or ""
    for child in element:
        name = local_name(child.tag)
        settings = attributes(child)
        kind = " ".join(settings.get(key, "") for key in ("ctype", "type", "subType"))
        if name in _STANDALONE:
            yield _placeholder(settings.get("equiv-text") or settings.get("equiv") or child.text)
        elif name in _FORMATTING:
            is_end = name in ("ept", "ex", "ec")
            yield _FORMAT if is_end else _format_mark(f"{kind} {child.text or ''}")
        elif name in _WRAPPING:
            yield _format_mark(kind)
            yield from _text_and_marks(child)
            yield _FORMAT
        elif not _is_deleted(settings):
            yield from _text_and_marks(child)
        yield child.tail or ""


def _is_deleted(settings: Mapping[str, str]) -> bool:
    """Return whether a mark holds a tracked deletion of Trados or memoQ."""
    return settings.get("mtype", "").endswith("-deleted") or settings.get("tctype") == "del"


def _format_mark(code: str) -> str:
    """Return the mark for a code that starts formatting."""
    if _STARTS_SUPERSCRIPT.search(code):
        return _SUPERSCRIPT
    return _SUBSCRIPT if _STARTS_SUBSCRIPT.search(code) else _FORMAT


def _placeholder(code: str | None) -> str:
    """Return a standalone code if it belongs in plain text, and otherwise a mark for it."""
    code = code or ""
    if value := _MEMOQ_VALUE.match(code):
        code = html.unescape(value[1])
    if re.fullmatch(r"&#?\w+;", code):
        return html.unescape(code)
    if (mark := _format_mark(code)) != _FORMAT or code.lower() in ("</sup>", "</sub>"):
        return mark
    is_markup = set('<>"\\') & set(code) or code.count("{") != code.count("}")
    return _GAP if is_markup or not code else code


def _phrase_tag(tag: re.Match[str], codes: Mapping[str, str]) -> str:
    """Return the mark or the placeholder for one of Phrase's tags, such as {1} or {b>."""
    opening, standalone = tag[1] or "", tag[2]
    if standalone:
        return _placeholder(codes.get(standalone))
    if "^" in opening:
        return _SUPERSCRIPT
    return _SUBSCRIPT if "_" in opening else _format_mark(codes.get(opening, ""))


def _space_between_words(gap: re.Match[str]) -> str:
    """Return a space if a dropped code, such as a line break, was all that separated two words."""
    before = gap.string[gap.start() - 1 : gap.start()]
    after = gap.string[gap.end() : gap.end() + 1]
    needs_space = after.isalnum() and not _is_cjk(after) and before not in ("", " ", "(")
    return " " if needs_space else ""
