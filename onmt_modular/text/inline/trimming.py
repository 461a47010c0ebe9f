"""Set aside what stands at a sentence's edges and needs no model: spaces, emoji, outer tags."""

from onmt_modular.text.inline.segment import MARKER, Kind, Segment

_ALWAYS = Kind.BREAK + Kind.WRAP + Kind.EMOJI
_BULLETS = "•▪●◦"


def trim(segment: Segment) -> list[Segment]:
    """Return what comes before the sentence, the sentence, and what comes after it."""
    text, partners = segment.text, _partners(segment)
    start, end = 0, len(text)
    while start < end:
        first, last = text[start], text[end - 1]
        if first.isspace() or first in _ALWAYS + _BULLETS + Kind.CLOSE:
            start += 1
        elif last.isspace() or last in _ALWAYS + Kind.OPEN:
            end -= 1
        elif first == Kind.OPEN and not start + 1 < partners.get(start, end) < end - 1:
            start += 1  # It encloses the whole sentence, or nothing.
        elif last == Kind.CLOSE and not start <= partners.get(end - 1, -1) < end - 2:
            end -= 1
        # A lone tag that is set off like a word may stand for one, such as a name.
        elif first == Kind.LONE_TAG and _starts_text(text[start + 1 : min(end, start + 2)]):
            start += 1
        elif last == Kind.LONE_TAG and _ends_text(text[max(start, end - 3) : end - 1]):
            end -= 1
        elif start == 0 and _is_counted_noun(segment):
            start += 1
        else:
            break
    return segment.cut([start, end])


def _partners(segment: Segment) -> dict[int, int]:
    """Map the offset of each paired tag to that of its partner, where both are in the segment."""
    partners, opened = {}, {}
    for marker, code in zip(MARKER.finditer(segment.text), segment.codes, strict=True):
        if code.kind is Kind.OPEN:
            opened[code.pair] = marker.start()
        elif code.kind is Kind.CLOSE and code.pair in opened:
            partners[marker.start()] = opened[code.pair]
            partners[opened[code.pair]] = marker.start()
    return partners


def _is_counted_noun(segment: Segment) -> bool:
    """Whether this is a plural branch such as `# file`, which a model would turn into `file #`."""
    is_counted = segment.text.startswith(f"{Kind.PLACEHOLDER} ") and segment.codes[0].text == "#"
    return is_counted and segment.text.count(" ") == 1


def _starts_text(following: str) -> bool:
    return following.isalnum() or following in Kind.OPEN + Kind.LONE_TAG


def _ends_text(preceding: str) -> bool:
    return not preceding.endswith(" ") or preceding.rstrip().endswith((".", "!", "?"))
