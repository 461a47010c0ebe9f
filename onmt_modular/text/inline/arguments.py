"""Keep a translated format string valid: the same arguments, and no new syntax."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from onmt_modular.text.inline import patterns
from onmt_modular.text.inline.masking import PLACEHOLDER
from onmt_modular.text.inline.segment import Code, Kind, Part, Segment

_is_unnumbered = re.compile(
    rf"(?!%[mn])(?:{patterns.UNNUMBERED_PRINTF})|\{{(?:[:!].*)?\}}"
).fullmatch
_is_printf = re.compile(rf"%%|(?!%[mn])(?:{patterns.PRINTF})").fullmatch
_POSITION = re.compile(r"(?<=^%)\d+\$")
_COUNT = re.compile(
    r"#|%L?n|%L\d|%(?:\d+\$|\(\w+\))?[\d.'l]*[diuf]|[%{$].*(?:(?<!ac)count|total|\bnum|\bn\b).*"
)
_MAY_BE_SYNTAX = re.compile(r"[<%&{$\\#\[:]")


def unnumbered(parts: Iterable[Part]) -> list[Code]:
    """Return the arguments that a program fills in by their order, such as %s and {}."""
    return [part for part in parts if isinstance(part, Code) and _is_unnumbered(part.text)]


def without_position(text: str) -> str:
    """Return `%s` for `%2$s`."""
    return _POSITION.sub("", text)


def number_arguments(parts: Sequence[Part], in_source: Sequence[Code]) -> list[Part]:
    """Give unnumbered arguments their positions if the translation has reordered them."""
    replacements: dict[Part, Code] = {}
    for sign in "%{":
        wanted = [code for code in in_source if code.text[0] == sign]
        members = set(wanted)
        found = [part for part in parts if part in members]
        if found == wanted:
            continue
        if any("*" in code.text for code in wanted):  # A width is an argument of its own.
            replacements.update(zip(found, wanted, strict=True))
            continue
        for index, code in enumerate(wanted):
            position = f"{index + 1}$" if sign == "%" else str(index)
            replacements[code] = Code(sign + position + code.text[1:], code.kind)
    return [replacements.get(part, part) for part in parts]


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
        return found[0] if is_copied else " "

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
        if _is_printf(code.text):
            escapes["%"] = "%%"
        elif code.text.startswith("{"):
            escapes |= {"{": "(", "}": ")"}
        elif code.kind is Kind.ACCELERATOR:
            escapes[code.text] = code.text * 2
        elif code.text.startswith(("<", "&")) and code.text.endswith((">", ";")):
            escapes |= {"<": "&lt;", "&": "&amp;"}
    # A character that the source has as text is no syntax there.
    escapes = {old: new for old, new in escapes.items() if old not in segment.text}
    if any(code.choices for code in segment.codes):
        escapes["'"] = "’"  # In ICU, an apostrophe would quote the brace after it.
    return {ord(old): new for old, new in escapes.items()}
