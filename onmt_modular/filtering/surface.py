"""The cheap signals: what a pair's two sides show without a model."""

import math
import re
import unicodedata
from collections.abc import Sequence
from statistics import median

from onmt_modular.filtering.language import foreign_share
from onmt_modular.filtering.lexicon import Lexicon, stems
from onmt_modular.formats.lines import Pair
from onmt_modular.text.words import words

_NUMBER = re.compile(r"\d{1,30}")
_INNER_STOP = re.compile(r"[.!?。] ?\w")
_STRUCTURE = re.compile(r"[(:|/)（：）-]")
_CLOSERS = "\"'”“’»«)）」 "
_STOPS = ".。!?…।؟۔"


class Surface:
    """Learns from a sample of the corpus what is usual in it."""

    def __init__(self, sample: Sequence[Pair], languages: Sequence[str | None]) -> None:
        self._lexicon, self._languages = Lexicon(sample), languages
        self._usual_ratio = median(map(_length_ratio, sample))
        # Chinese laws spell their numbers out, so that there a missing one says nothing.
        found = list(map(_numbers, sample))
        shared = sum(len(source & target) for source, target in found)
        totals = (sum(map(len, side)) for side in zip(*found, strict=True))
        self._number_weights = [min(1, (shared + 4) / (total + 4) / 0.6) for total in totals]

    def signals(self, pair: Pair) -> dict[str, float]:
        ids, lexicon = [stems(text) for text in pair], self._lexicon
        size = (len(ids[0]) + len(ids[1])) / 2
        # Short sentences vary more.
        longer_target = (_length_ratio(pair) - self._usual_ratio) / math.sqrt(0.02 + 0.3 / size)
        odd_length, shorter = abs(longer_target), int(longer_target < 0)
        source, target = ([w for w in words(text.lower()) if not w.isdigit()] for text in pair)
        copied = sum(map(set(source).__contains__, target)) / (len(target) + 1)
        numbers = _numbers(pair)
        unmatched = sum(self._number_weights[n] * len(numbers[n] - numbers[1 - n]) for n in (0, 1))
        unmatched = min(unmatched, 3 * min(self._number_weights))
        endings = [_ending(text) for text in pair]
        found = lexicon.agreement(*ids)
        covered = [(found.explained[n] + 0.3) / (found.explicable[n] + 0.5) for n in (0, 1)]
        explained, explicable = sum(found.explained), sum(found.explicable)
        fluency = [lexicon.fluency(n, side) / math.sqrt(len(side)) for n, side in enumerate(ids)]
        return {
            "size": math.log(size),
            "odd_length": min(odd_length, 6),
            "very_odd_length": min(max(odd_length - 1.5, 0), 4),
            "copied": copied,
            "mostly_copied": max(copied - 0.4, 0),
            "identical": bool(source) and source == target,
            "other_numbers": unmatched / (1 + len(numbers[0] & numbers[1])),
            "other_ending": endings[0] != endings[1],
            "one_unended": endings.count("word") == 1,
            "short_and_unended": min(odd_length, 4)
            * (endings[1 - shorter] != endings[shorter] == "word"),
            "both_unended": endings.count("word") == 2,
            "other_case": _opening_case(pair[0]) * _opening_case(pair[1]) < 0,
            "other_stops": min(_difference(_INNER_STOP, pair), 2),
            "other_structure": math.sqrt(min(_difference(_STRUCTURE, pair), 9)),
            "least_covered": min(covered),
            "most_covered": max(covered),
            "agreement": (explained - 0.55 * explicable) / math.sqrt(explicable + 1),
            "displacement": found.displacement,
            "least_fluent": min(fluency),
            "uneven_fluency": abs(fluency[0] - fluency[1]),
            "other_sides_words": max(lexicon.foreignness(n, side) for n, side in enumerate(ids)),
            "foreign": max(map(foreign_share, pair, self._languages)),
        }


def _length_ratio(pair: Pair) -> float:
    return math.log((len(pair[1]) + 1) / (len(pair[0]) + 1))


def _numbers(pair: Pair) -> list[set[int]]:
    return [set(map(int, _NUMBER.findall(text))) for text in pair]


def _difference(pattern: re.Pattern[str], pair: Pair) -> int:
    return abs(len(pattern.findall(pair[0])) - len(pattern.findall(pair[1])))


def _ending(text: str) -> str:
    last = unicodedata.normalize("NFKC", text.rstrip(_CLOSERS)[-1:])[-1:]
    return "word" if words(last) else "stop" if last in _STOPS else "mark"


def _opening_case(text: str) -> int:
    first = next(filter(str.isalnum, text), "")
    return first.isupper() - first.islower()
