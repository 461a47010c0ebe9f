"""Take the paired tags out of a sentence, and remember which text they enclosed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from onmt_modular.text.inline.segment import Code, Kind


@dataclass(frozen=True)
class Attention:
    """How much each target piece attends to each source piece, and the pieces' lengths."""

    weights: Sequence[Sequence[float]]  # [target pieces, source pieces]
    source_lengths: Sequence[int]  # in characters other than spaces
    target_lengths: Sequence[int]


@dataclass(eq=False)
class Span:
    """The text between two tags. A tag that stands in another sentence is None."""

    start: int
    end: int
    opening: Code | None = None
    closing: Code | None = None
    parent: "Span | None" = None

    @property
    def is_whole(self) -> bool:
        """Whether it both starts and ends in this sentence."""
        return (self.opening is None) == (self.closing is None)


def nested_spans(tags: Iterable[tuple[int, Code]], length: int) -> list[Span]:
    """Return the spans of tags at offsets in a text of `length`, with their parents."""
    spans: list[Span] = []
    stack: list[Span] = []
    outermost: list[Span] = []
    for offset, code in tags:
        if code.kind is Kind.OPEN:
            span = Span(offset, length, code, parent=stack[-1] if stack else None)
            if not stack:
                outermost.append(span)
            stack.append(span)
            spans.append(span)
        elif stack:
            span = stack.pop()
            span.end, span.closing = offset, code
        else:  # It was opened in an earlier sentence, so it encloses all that came before it.
            span = Span(0, offset, None, code)
            for child in outermost:
                child.parent = span
            outermost = [span]
            spans.append(span)
    return spans
