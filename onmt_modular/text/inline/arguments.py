"""Keep a translated format string valid: the same arguments, and no new syntax."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from unicodedata import normalize

from onmt_modular.text.inline import patterns
from onmt_modular.text.inline.escaped_characters import escapes_used
from onmt_modular.text.inline.masking import PLACEHOLDER
from onmt_modular.text.inline.segment import Code, Kind, Part, Segment

_WIDE_SIGNS = str.maketrans("%<>&{}$", "％＜＞＆｛｝＄")
_is_unnumbered = re.compile(
    rf"(?!%[mn])(?:{patterns.UNNUMBERED_PRINTF})|\{{(?:[:!].*)?\}}"
).fullmatch
_is_printf = re.compile(rf"%%|(?!%[mn])(?:{patterns.PRINTF})").fullmatch
_POSITION = re.compile(r"(?<=^%)\d+\$")
_COUNT = re.compile(
    r"#|%L?n|%L\d|%(?:\d+\$|\(\w+\))?[\d.'l]*[diuf]|[%{$].*(?:(?<!ac)count|total|\bnum|\bn\b).*"
)
_MAY_BE_SYNTAX = re.compile(r"[<%&{$\\#\[:]")
# Inside another code only the plainest count, because %20d, %d0 and %site% are no arguments.
_INNER_ARGUMENT = re.compile(r"%%|%(?:s|l{0,2}[du])(?![A-Za-z0-9_%])|%[sd](?=%[sd%])|(?<!\{)\{\}")
# Java's {0} and Android's strings, where an apostrophe starts a quotation.
_QUOTES_WITH_APOSTROPHES = re.compile(r'\{\d{1,2}[,}]|<xliff:g|\\"')


class _Argument(NamedTuple):
    code: Code
    start: int  # in the code's text
    text: str


def unnumbered(parts: Iterable[Part]) -> list[Code]:
    """Return the codes with arguments that a program fills in by their order: %s, {}."""
    return [part for part in parts if isinstance(part, Code) and _arguments(part)]


def without_position(text: str) -> str:
    """Return `%s` for `%2$s`."""
    return _POSITION.sub("", text)


def number_arguments(parts: Sequence[Part], in_source: Sequence[Code]) -> list[Part]:
    """Give unnumbered arguments their positions if the translation has reordered them."""
    rewritten: dict[_Argument, str] = {}
    for sign in "%{":
        wanted = _arguments_with(sign, in_source)
        found = _arguments_with(sign, parts)
        if found == wanted:
            continue
        if any("*" in each.text for each in wanted):  # A width is an argument of its own.
            rewritten.update(zip(found, (each.text for each in wanted), strict=True))
            continue
        for index, argument in enumerate(wanted):
            position = f"{index + 1}$" if sign == "%" else str(index)
            rewritten[argument] = sign + position + argument.text[1:]
    return [_with_rewritten(part, rewritten) for part in parts] if rewritten else list(parts)


def _arguments(part: Part) -> list[_Argument]:
    """Return the unnumbered arguments of a code: itself, or those inside, as in <a href="%s">."""
    if isinstance(part, str) or part.choices:
        return []
    if _is_unnumbered(part.text):
        return [_Argument(part, 0, part.text)]
    if part.text.startswith(("{", "%")):
        return []
    inside = _INNER_ARGUMENT.finditer(part.text)
    return [_Argument(part, found.start(), found[0]) for found in inside if found[0] != "%%"]


def _arguments_with(sign: str, parts: Iterable[Part]) -> list[_Argument]:
    return [each for part in parts for each in _arguments(part) if each.text[0] == sign]


def _with_rewritten(part: Part, rewritten: dict[_Argument, str]) -> Part:
    arguments = [each for each in _arguments(part) if each in rewritten]
    if isinstance(part, str) or not arguments:
        return part
    text, done = "", 0
    for argument in arguments:
        text += part.text[done : argument.start] + rewritten[argument]
        done = argument.start + len(argument.text)
    return replace(part, text=text + part.text[done:])


def is_program_syntax(text: str) -> bool:
    """Whether text holds a tag, an entity or an argument."""
    return bool(_MAY_BE_SYNTAX.search(text) and _program_syntax().search(text))


def is_count(part: Part) -> bool:
    """Whether a part is an argument that is filled in with a number."""
    return isinstance(part, Code) and _COUNT.fullmatch(part.text) is not None


def without_invented_codes(text: str, source: str) -> str:
    """Remove tags and arguments that a model wrote itself. It is never shown the source's."""

    def remove(found: re.Match[str]) -> str:
        is_copied = found[0] in source or PLACEHOLDER.search(text, found.start(), found.end() + 1)
        if is_copied:
            return found[0]
        # A tokenizer reads wide signs as ASCII, so the source's `％d` is no invention, and no code.
        return found[0].translate(_WIDE_SIGNS) if found[0] in normalize("NFKC", source) else " "

    while is_program_syntax(text) and (shorter := _program_syntax().sub(remove, text)) != text:
        text = " ".join(shorter.split())
    return text


@cache
def _program_syntax() -> re.Pattern[str]:
    return re.compile(rf"{patterns.TAG}|{patterns.ENTITY}|{patterns.ARGUMENT}", re.VERBOSE)


def escapes_for(segment: Segment) -> dict[int, str]:
    """Return a `str.translate` table for the characters that are syntax in this segment."""
    escapes = {}
    for code in segment.codes:
        if _is_printf(code.text) or _arguments_with("%", [code]):
            escapes["%"] = "%%"
        if _QUOTES_WITH_APOSTROPHES.match(code.text):
            escapes["'"] = "’"
        if code.text == '\\"':
            escapes['"'] = code.text
        elif code.text.startswith("{"):
            escapes |= {"{": "(", "}": ")"}
        elif code.kind is Kind.ACCELERATOR:
            escapes[code.text[0]] = code.text * 2
        elif code.text.startswith(("<", "&")) and code.text.endswith((">", ";")):
            escapes |= {"<": "&lt;", "&": "&amp;"}
    # A character that the source has as text is no syntax there.
    escapes = {old: new for old, new in escapes.items() if old not in segment.text}
    if any(code.choices for code in segment.codes):
        escapes["'"] = "’"  # In ICU, an apostrophe would quote the brace after it.
    return {ord(old): new for old, new in (escapes | escapes_used(segment)).items()}
