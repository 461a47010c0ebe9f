"""Find the inline codes of a line of plain text."""

import re
from collections import Counter
from collections.abc import Iterator

from onmt_modular.text.inline.accelerators import find_accelerator, is_label_word
from onmt_modular.text.inline.choices import find_choices
from onmt_modular.text.inline.escaped_characters import escape_code
from onmt_modular.text.inline.patterns import MAY_HOLD_CODE, any_code
from onmt_modular.text.inline.segment import Code, Kind, Part, Segment, as_text
from onmt_modular.text.normalizing import normalize_characters

MAX_CHOICE_DEPTH = 8  # A message inside more than this many others is copied.

_TAG_NAME = re.compile(r"[<\[](/?)([\w:.-]+)")
_is_block_tag = re.compile(
    "p|div|li|[uod]l|d[td]|table|t(?:head|body|foot|[rdh])|caption|h[1-6r]|blockquote|section|"
    "article|header|footer|nav|aside|main|form|figure|figcaption|html|head|body|title|button|"
    "option|legend|summary|details|para|qt"
).fullmatch
# Markdown's marks of a quotation, a heading, a list item, a task, or a row of a table.
_LINE_START = re.compile(r"\s*+(?:(?:>++|\#{1,6}|[-*+|]|\[[ x]\])\s++)*+")
_SHORT_LABEL_WORDS = 4
_LINK = "link"
# Arguments that a program fills with tags: %(link)s...%(end_link)s, {bold_start}...{bold_end}.
_MARKUP_ARGUMENT = re.compile(
    r"(?:%\(|\{+ ?)(?P<before>start|begin|open|end|close)?_?(?P<name>link|anchor|bold|strong)"
    r"_?(?P<after>start|begin|open|end|close)?(?:\)s| ?\}+)",
    re.IGNORECASE,
)


def parse_line(line: str) -> Segment:
    """Return a line as a segment. White space at its edges and between cells becomes codes."""
    text = normalize_characters(line)
    start_mark = _LINE_START.match(text)
    assert start_mark is not None
    start = start_mark.end()
    end = max(start, len(text.rstrip().removesuffix(" |")))
    body = text[start:end]
    parts: list[Part] = [body]
    if MAY_HOLD_CODE.search(body):
        parts = _with_accelerator(_Scanner(body).parts())
    if start:
        parts.insert(0, Code(text[:start], Kind.BREAK))
    if end < len(text):
        parts.append(Code(text[end:], Kind.BREAK))
    return Segment.from_parts(parts)


class _Scanner:
    """Reads a text from left to right, and pairs its tags with a stack."""

    def __init__(self, text: str, depth: int = 0, hash_is_number: bool = False) -> None:
        self._text, self._depth, self._hash_is_number = text, depth, hash_is_number
        self._parts: list[Part] = []
        self._open: list[tuple[str, int]] = []  # a tag's name, and its place in the parts
        self._open_names: Counter[str] = Counter()
        self._is_short_label = text.count(" ") < _SHORT_LABEL_WORDS

    def parts(self) -> list[Part]:
        done = 0
        for (start, end), branches, has_number in find_choices(self._text):
            self._scan(done, start)
            choices = list(self._choices(start, end, branches, has_number))
            self._parts.append(Code(self._text[start:end], Kind.PLACEHOLDER, choices=choices))
            done = end
        self._scan(done, len(self._text))
        return self._parts

    def _choices(
        self, start: int, end: int, branches: list[tuple[int, int]], has_number: bool
    ) -> Iterator[Code | Segment]:
        for first, last in branches if self._depth < MAX_CHOICE_DEPTH else ():
            yield Code(self._text[start:first], Kind.BREAK)
            hash_is_number = has_number or self._hash_is_number
            branch = _Scanner(self._text[first:last], self._depth + 1, hash_is_number)
            yield Segment.from_parts(branch.parts())
            start = last
        yield Code(self._text[start:end], Kind.BREAK)

    def _scan(self, start: int, end: int) -> None:
        for found in any_code().finditer(self._text, start, end):
            self._add_text(self._text[start : found.start()])
            self._add_code(found)
            start = found.end()
        self._add_text(self._text[start:end])

    def _add_text(self, text: str) -> None:
        first, *others = text.split("#") if self._hash_is_number else [text]
        self._parts.append(first)
        for other in others:
            self._parts += [Code("#", Kind.PLACEHOLDER), other]

    def _add_code(self, found: re.Match[str]) -> None:
        text = found[0]
        match found.lastgroup:
            case "tag":
                self._add_tag(found)
            case "empty_element":
                self._parts.append(Code(text, Kind.LONE_TAG))
            case "link_open":
                self._add_opening(_LINK, text)
            case "link_close":
                self._add_closing(_LINK, Code(text, Kind.LONE_TAG))
            case "emphasis":
                self._add_emphasis(found)
            case "escape":
                self._add_line_break(found)
            case "gap":
                self._parts.append(Code(text, Kind.BREAK))
            case "emoji":
                self._parts.append(Code(text, Kind.EMOJI))
            # On its own, &amp; is a placeholder like any entity, so that it cannot be lost.
            case "escaped_character" if text != "&amp;" or self._neighbours(found) != (" ", " "):
                self._parts.append(escape_code(text))
            case "placeholder" if markup := _MARKUP_ARGUMENT.fullmatch(text):
                self._add_markup_argument(markup)
            case "identifier" if self._is_short_label and is_label_word(text):
                self._parts.append(text)
            case _:
                self._parts.append(Code(text, Kind.PLACEHOLDER))

    def _add_tag(self, found: re.Match[str]) -> None:
        named = _TAG_NAME.match(found[0])
        assert named is not None
        is_closing, name = named[1], named[2].lower()
        if name == "br":
            self._add_line_break(found)
        elif _is_block_tag(name):
            self._parts.append(Code(found[0], Kind.BREAK))
        elif is_closing:
            self._add_closing(f"<{name}", Code(found[0], Kind.LONE_TAG))
        elif found[0].endswith("/>"):
            self._parts.append(Code(found[0], Kind.LONE_TAG))
        else:
            self._add_opening(f"<{name}", Code(found[0], Kind.LONE_TAG))

    def _add_markup_argument(self, found: re.Match[str]) -> None:
        name, unpaired = f"%{found['name'].lower()}", Code(found[0], Kind.PLACEHOLDER)
        if (found["before"] or found["after"] or "").lower() in ("end", "close"):
            self._add_closing(name, unpaired)
        else:
            self._add_opening(name, unpaired)

    def _add_emphasis(self, found: re.Match[str]) -> None:
        before, after = self._neighbours(found)
        if self._open_names[found[0]] and not before.isspace() and not after.isalnum():
            self._add_closing(found[0], found[0])
        elif not after.isspace() and not before.isalnum():
            self._add_opening(found[0], found[0])
        else:
            self._parts.append(found[0])

    def _add_line_break(self, found: re.Match[str]) -> None:
        """Add a break, or a wrap if the sentence clearly goes on after it."""
        before = self._text[max(0, found.start() - 2) : found.start()].rstrip()[-1:]
        after = self._text[found.end() : found.end() + 2].lstrip()[:1]
        goes_on = (before.isalnum() or before == ",") and after.islower()
        is_single = found[0].count("\\n") < 2
        self._parts.append(Code(found[0], Kind.WRAP if goes_on and is_single else Kind.BREAK))

    def _neighbours(self, found: re.Match[str]) -> tuple[str, str]:
        before = self._text[found.start() - 1] if found.start() else " "
        return before, self._text[found.end() : found.end() + 1] or " "

    def _add_opening(self, name: str, unpaired: Part) -> None:
        """`unpaired` is what it stays if nothing closes it."""
        self._open.append((name, len(self._parts)))
        self._open_names[name] += 1
        self._parts.append(unpaired)

    def _add_closing(self, name: str, unpaired: Part) -> None:
        if not self._open_names[name]:
            self._parts.append(unpaired)
            return
        open_name = None
        while open_name != name:  # Tags that were opened inside this pair stay unpaired.
            open_name, place = self._open.pop()
            self._open_names[open_name] -= 1
        self._parts[place] = Code(as_text([self._parts[place]]), Kind.OPEN, pair=place)
        self._parts.append(Code(as_text([unpaired]), Kind.CLOSE, pair=place))


def _with_accelerator(parts: list[Part]) -> list[Part]:
    segment = Segment.from_parts(parts)
    text = "".join(_with_ampersand(part) for part in parts)
    if (offset := find_accelerator(text)) is None:
        return parts
    before, mark, after = segment.cut([offset, offset + 1])
    return [*before.parts(), Code(as_text(mark.parts()), Kind.ACCELERATOR), *after.parts()]


def _with_ampersand(part: Part) -> str:
    """Return a part's coded text, with & for `&amp;`, which marks an accelerator in XML."""
    if isinstance(part, str):
        return part
    return "&" if part.text == "&amp;" else part.kind
