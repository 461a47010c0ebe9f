"""Put a sentence's codes and capitals into its translation, whatever the model wrote."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from onmt_modular.text.casing import Capitals
from onmt_modular.text.inline.accelerators import place_accelerator
from onmt_modular.text.inline.arguments import is_count
from onmt_modular.text.inline.masking import PLACEHOLDER, Masked, Placeholder
from onmt_modular.text.inline.segment import Part
from onmt_modular.text.inline.spans import Attention, Span

if TYPE_CHECKING:
    from onmt_modular.text.inline.projection import Projector

Edit = tuple[int, int, list[Part]]  # The text from a start to an end gives way to these parts.

CODE_IN_TEXT = "\ufffc"  # how the checks see a code
# These end at their s, so a genitive may follow directly: "%ss Seiten".
_STRING_ARGUMENT = re.compile(r"%(?:\d+\$|\(\w+\))?s")
_GENITIVE_S = re.compile(r"s\b")
_COMMA_REACH = 15  # A line break moves this many characters to stay after a comma.


def placeholder_counts(masked: Masked, translation: str) -> Counter[int]:
    """Count how often a translation has each placeholder, by its number."""
    return Counter(map(int, PLACEHOLDER.findall(translation) if masked.placeholders else ()))


def with_each_placeholder_once(masked: Masked, translation: str) -> str:
    """Remove repeated and invented placeholders, and add the lost ones about where they stood."""
    waiting = dict(enumerate(masked.placeholders, 1))
    if not waiting:
        return translation

    def first_only(found: re.Match[str]) -> str:
        return f"X{int(found[1])}" if waiting.pop(int(found[1]), None) else " "

    words = PLACEHOLDER.sub(first_only, translation).split(" ")
    words = [word for word in words if word]
    places = [(index + 0.5, word) for index, word in enumerate(words)]
    for number, placeholder in waiting.items():
        share = placeholder.start / max(1, len(masked.text) - len(f"X{number}"))
        places.append((round(share * len(words)), f"X{number}"))
    return " ".join(word for _, word in sorted(places, key=lambda place: place[0]))


def plain_text(masked: Masked, text: str) -> str:
    """Return masked text as the checks read it: with its words, and a mark for each code."""
    if not masked.placeholders:
        return text
    parts = _apply(text, sorted(_placeholder_edits(masked, text), key=_position))
    return "".join(part if isinstance(part, str) else CODE_IN_TEXT for part in parts)


def restore(
    masked: Masked, capitals: Capitals, translation: str, attention: Attention | None
) -> list[Part]:
    """Return the parts of a translation that has each placeholder once."""
    edits: list[Edit] = []
    in_capitals = [(0, len(translation))] if capitals.is_whole else []
    if masked.spans or capitals.runs:
        projector = _projector(masked.text, translation, attention)
        edits += [(at, at, [code]) for at, code in projector.place(masked.spans)]
        in_capitals += [projector.character_range(Span(*run)) for run in capitals.runs]
    edits += _placeholder_edits(masked, translation)
    edits += _wrap_edits(
        masked, translation, taken={start for start, end, _ in edits if start < end}
    )
    edits += _accelerator_edits(masked, translation)
    edits += [(edge, edge, []) for run in in_capitals for edge in run]
    return list(_apply(translation, sorted(edits, key=_position), capitals, in_capitals))


def _projector(source: str, target: str, attention: Attention | None) -> "Projector":
    from onmt_modular.text.inline.projection import Projector  # Only tags need numpy.

    return Projector(source, target, attention)


def _position(edit: Edit) -> tuple[int, int]:
    return edit[0], edit[1]


def _placeholder_edits(masked: Masked, text: str) -> Iterator[Edit]:
    removed_spaces = set()
    for found in PLACEHOLDER.finditer(text) if masked.placeholders else ():
        if not 0 < int(found[1]) <= len(masked.placeholders):
            continue  # A reference may have an X11 of its own.
        start, end = found.span()
        placeholder = masked.placeholders[int(found[1]) - 1]
        before, after = text[start - 1 : start], text[end : end + 1]
        parts = [placeholder.part]
        # A letter that touches $name or %1 would become part of it.
        if not isinstance(placeholder.part, str):
            code = placeholder.part.text
            if _is_ascii_word(before) and not (placeholder.is_joined_left or code[0] in "%{<&"):
                parts.insert(0, " ")
            would_grow = _is_ascii_word(after) and _is_ascii_word(code[-1])
            is_genitive = _STRING_ARGUMENT.fullmatch(code) and _GENITIVE_S.match(text, end)
            if would_grow and not (placeholder.is_joined_right or is_genitive):
                parts.append(" ")
            # A model takes X1 for a name and writes X1-Dateien, but a count is a word of its own.
            if after == "-" and is_count(placeholder.part) and _stood_apart(masked, placeholder):
                parts.append(" ")
                end += 1
        yield start, end, parts
        if placeholder.is_joined_left and before == " ":
            removed_spaces.add(start - 1)
        if placeholder.is_joined_right and after == " ":
            removed_spaces.add(end)
    yield from ((at, at + 1, []) for at in removed_spaces)


def _stood_apart(masked: Masked, placeholder: Placeholder) -> bool:
    found = PLACEHOLDER.match(masked.text, placeholder.start)
    is_before_space = found is not None and masked.text.startswith(" ", found.end())
    return is_before_space and not placeholder.is_joined_right


def _is_ascii_word(character: str) -> bool:
    return character.isascii() and (character.isalnum() or character == "_")


def _wrap_edits(masked: Masked, text: str, taken: set[int]) -> Iterator[Edit]:
    """Break the translation at the spaces that are about as far into it."""
    if not masked.wraps:
        return
    spaces = [at for at, character in enumerate(text) if character == " " and at not in taken]
    first_free = 0
    for offset, code, has_space in masked.wraps:
        wanted = offset * len(text) / max(1, len(masked.text))
        if first_free < len(spaces):
            follows_comma = masked.text[:offset].rstrip().endswith(",")
            index = _nearest_space(text, spaces, first_free, wanted, follows_comma)
            yield spaces[index], spaces[index] + 1, [" ", code] if has_space else [code]
            first_free = index + 1
        else:
            yield len(text), len(text), [code]


def _nearest_space(
    text: str, spaces: list[int], first_free: int, wanted: float, follows_comma: bool
) -> int:
    """Return the index of the free space nearest to `wanted`, or of one near it after a comma."""

    def distance(index: int) -> float:
        is_alike = follows_comma and text[spaces[index] - 1] == ","
        return abs(spaces[index] - wanted) - (_COMMA_REACH if is_alike else 0)

    return min(range(first_free, len(spaces)), key=distance)


def _accelerator_edits(masked: Masked, text: str) -> Iterator[Edit]:
    if masked.accelerator is None:
        return
    code, key = masked.accelerator
    if (at := place_accelerator(text, key)) is not None:
        yield at, at, [code]
    else:  # as Chinese and Japanese menus do it
        end = len(text.rstrip(".…:："))
        yield end, end, ["(", code, f"{key.upper()})"]


def _apply(
    text: str,
    edits: Sequence[Edit],
    capitals: Capitals | None = None,
    in_capitals: Sequence[tuple[int, int]] = (),
) -> Iterator[Part]:
    done = 0
    for start, end, parts in [*edits, (len(text), len(text), [])]:
        between = text[done:start]
        if capitals and any(first <= done < last for first, last in in_capitals):
            between = capitals.apply(between)
        if between:
            yield between
        yield from parts
        done = max(done, end)
