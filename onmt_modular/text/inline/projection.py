"""Project spans of a source sentence onto its translation, through word alignments.

A sentence is translated without its paired tags. Each pair then encloses the run of target words
that is best aligned with the words that it enclosed. A pair is placed inside its parent and beside
its siblings, so the result is well-formed whatever the alignments say.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from onmt_modular.text.inline.segment import Code
from onmt_modular.text.inline.spans import Attention, Span
from onmt_modular.text.scripts import UNSPACED

Matrix = NDArray[np.float64]
Range = tuple[int, int]  # of words

_WORD = re.compile(
    rf"X\d+|[{UNSPACED}]|(?:(?!X\d)[^\W{UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+|\S"
)
# The weights below were chosen on the valid files of Hashimoto et al. (2019).
_INSIDE_SHARE = 0.4  # A target word gains from being enclosed if more of its weight lies inside.
_SAME_WORD_WEIGHT = 1.0
_PLACEHOLDER_WEIGHT = 20.0
_DIAGONAL_WEIGHT = 0.05  # It decides alone where an engine gives no attention.
_DIAGONAL_WIDTH = 0.15
_PUNCTUATION_WEIGHT = 0.3


class Projector:
    """Maps spans of `source` to spans of `target`."""

    def __init__(self, source: str, target: str, attention: Attention | None) -> None:
        self._source, self._target = list(_WORD.finditer(source)), list(_WORD.finditer(target))
        self._target_length = len(target)
        self._source_starts = np.array([word.start() for word in self._source])
        self._source_ends = np.array([word.end() for word in self._source])
        self._is_word = np.array([word[0][0].isalnum() for word in self._target], bool)
        self._alignment = self._align(attention)

    def character_range(self, span: Span) -> tuple[int, int]:
        """Return the start and end, in the target, of one span on its own."""
        (first, last), _ = self._best(span, [(0, len(self._target))])
        return self._start_of(first), self._end_of(last)

    def place(self, spans: Sequence[Span]) -> list[tuple[int, Code]]:
        """Return the codes of nested spans in order, each with its offset in the target."""
        children = defaultdict(list)
        for span in spans:
            children[span.parent].append(span)
        placed: list[tuple[int, Code]] = []
        # A stack, because hostile text nests deeper than Python recurses.
        waiting: list[tuple[Span | None, Range, bool]] = [(None, (0, len(self._target)), True)]
        while waiting:
            current, (first, last), is_entering = waiting.pop()
            code = current and (current.opening if is_entering else current.closing)
            if code:
                offset = self._start_of(first) if is_entering else self._end_of(last)
                if first == last:
                    offset = self._end_of(last)
                placed.append((max(offset, placed[-1][0]) if placed else offset, code))
            if is_entering:
                waiting.append((current, (first, last), False))
                ranges = self._side_by_side(children[current], (first, last))
                waiting += [(child, words, True) for child, words in reversed(ranges)]
        return placed

    def _side_by_side(self, siblings: list[Span], parent: Range) -> list[tuple[Span, Range]]:
        """Give siblings ranges that do not overlap, the surest first. Return them in order."""
        free, chosen = [parent], {}
        gains = {span: self._best(span, free)[1] for span in siblings}
        for span in sorted(siblings, key=lambda span: (span.is_whole, -gains[span])):
            chosen[span] = first, last = self._best(span, free)[0]
            index = next(
                at for at, (start, end) in enumerate(free) if start <= first <= last <= end
            )
            if first < last:
                free[index : index + 1] = [(free[index][0], first), (last, free[index][1])]
            elif free[index][0] < first < free[index][1]:
                free[index : index + 1] = [(free[index][0], first), (first, free[index][1])]

        def order(span: Span) -> tuple[bool, bool, Range]:
            return span.opening is not None, span.closing is None, chosen[span]

        return [(span, chosen[span]) for span in sorted(siblings, key=order)]

    def _best(self, span: Span, free: list[Range]) -> tuple[Range, float]:
        """Return the free run of target words that gains most from being enclosed, and the gain."""
        inside = (self._source_ends > span.start) & (self._source_starts < span.end)
        if span.start == span.end or not inside.any():
            return self._nearest_gap(span, free), -np.inf
        gains = self._alignment[:, inside].sum(1) - _INSIDE_SHARE
        gains = np.where(self._is_word, gains, gains * _PUNCTUATION_WEIGHT)
        sums = np.concatenate([[0], gains.cumsum()])
        if not span.is_whole:
            return self._best_at_edge(span, free, sums)
        best, best_gain = self._nearest_gap(span, free), -np.inf
        for start, end in free:
            if start < end:
                lowest = np.minimum.accumulate(sums[start:end])
                last = start + 1 + int((sums[start + 1 : end + 1] - lowest).argmax())
                first = start + int(sums[start:last].argmin())
                if sums[last] - sums[first] > best_gain:
                    best, best_gain = (first, last), float(sums[last] - sums[first])
        has_words = any(self._source[at][0][0].isalnum() for at in np.flatnonzero(inside))
        if has_words and not self._is_word[best[0] : best[1]].any():
            best = self._best_word(free, gains) or best  # A comma is no translation of a word.
        return self._trimmed(best, inside), best_gain

    def _best_word(self, free: list[Range], gains: Matrix) -> Range | None:
        words = [at for start, end in free for at in range(start, end) if self._is_word[at]]
        if not words:
            return None
        best = words[int(gains[words].argmax())]
        return best, best + 1

    def _best_at_edge(self, span: Span, free: list[Range], sums: Matrix) -> tuple[Range, float]:
        """A span whose other tag is in another sentence reaches to that edge of this one."""
        if span.opening is None:
            start, end = free[0]
            return (start, start + int(sums[start : end + 1].argmax())), 0.0
        start, end = free[-1]
        return (start + int(sums[start : end + 1].argmin()), end), 0.0

    def _nearest_gap(self, span: Span, free: list[Range]) -> Range:
        """Return an empty range, about as far into the target as the span is into the source."""
        if not span.is_whole:
            edge = free[0][0] if span.opening is None else free[-1][1]
            return edge, edge
        share = np.count_nonzero(self._source_ends <= span.start) / max(1, len(self._source))
        wanted = round(share * len(self._target))
        gaps = (min(max(wanted, start), end) for start, end in free)
        gap = min(gaps, key=lambda each: abs(each - wanted))
        return gap, gap

    def _trimmed(self, words: Range, inside: NDArray[np.bool_]) -> Range:
        """Leave out punctuation at an end where the source's span has none."""
        first, last = words
        enclosed = np.flatnonzero(inside)
        if self._source[enclosed[0]][0][0].isalnum():
            while first + 1 < last and not self._is_word[first]:
                first += 1
        if self._source[enclosed[-1]][0][0].isalnum():
            while first + 1 < last and not self._is_word[last - 1]:
                last -= 1
        return first, last

    def _start_of(self, word: int) -> int:
        return self._target[word].start() if word < len(self._target) else self._target_length

    def _end_of(self, word_after: int) -> int:
        return self._target[word_after - 1].end() if word_after else 0

    def _align(self, attention: Attention | None) -> Matrix:
        """Return [target words, source words], with rows that sum to 1."""
        places = [(np.arange(n) + 0.5) / max(1, n) for n in (len(self._target), len(self._source))]
        distances = np.abs(np.subtract.outer(*places))
        weights = _DIAGONAL_WEIGHT * _normalized(np.exp(-distances / _DIAGONAL_WIDTH))
        if attention and len(attention.weights) and self._source and self._target:
            by_piece = _normalized(np.array(attention.weights, np.float64))
            target_shares = _overlaps(self._target, attention.target_lengths)
            source_shares = _overlaps(self._source, attention.source_lengths)
            weights += _normalized(target_shares @ by_piece @ source_shares.T)
        return _normalized(weights + self._same_words())

    def _same_words(self) -> Matrix:
        """Return a bonus for each word that stands once on both sides."""
        bonus = np.zeros((len(self._target), len(self._source)))
        source, target = (
            [word[0].lower() for word in side] for side in (self._source, self._target)
        )
        source_counts, target_counts = Counter(source), Counter(target)
        for row, word in enumerate(target):
            is_telling = len(word) > 3 or any(map(str.isdigit, word))
            if is_telling and source_counts[word] == target_counts[word] == 1:
                is_placeholder = re.fullmatch(r"x\d+", word)
                weight = _PLACEHOLDER_WEIGHT if is_placeholder else _SAME_WORD_WEIGHT
                bonus[row, source.index(word)] = weight
        return bonus


def _overlaps(words: list[re.Match[str]], piece_lengths: Sequence[int]) -> Matrix:
    """Return [words, pieces]: the share of each piece that lies in each word."""
    word_edges = np.cumsum([0, *(len(word[0]) for word in words)], dtype=np.float64)
    piece_edges = np.cumsum([0, *piece_lengths], dtype=np.float64)
    # The text may have been repaired since it was pieces, so the two are stretched to one length.
    piece_edges *= word_edges[-1] / max(1, piece_edges[-1])
    starts = np.maximum.outer(word_edges[:-1], piece_edges[:-1])
    ends = np.minimum.outer(word_edges[1:], piece_edges[1:])
    shares: Matrix = (ends - starts).clip(0) / np.diff(piece_edges).clip(1e-9)
    return shares


def _normalized(weights: Matrix) -> Matrix:
    rows: Matrix = weights / weights.sum(1, keepdims=True).clip(1e-9)
    return rows
