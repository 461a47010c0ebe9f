"""Features of a pair that need no translation model: lengths, numbers, punctuation and words.

The features' names are the keys of classifier.json, and its coefficients were fitted with the
constants below. So a change to any of them needs a new fit.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from statistics import median

from onmt_modular.filtering.language import foreign_share
from onmt_modular.filtering.quality.lexicon import SOURCE, TARGET, Ids, Lexicon, stem_ids
from onmt_modular.formats.lines import Pair
from onmt_modular.formats.memories import Languages
from onmt_modular.text.words import words

_NUMBER = re.compile(r"\d{1,30}")
_INNER_STOP = re.compile(r"[.!?。] ?\w")
_STRUCTURE_MARK = re.compile(r"[(:|/)（：）-]")
_CLOSING_MARKS = "\"'”“’»«)）」 "
_STOPS = ".。!?…।؟۔"

# The variance of the log length ratio is this base, plus this over the number of words.
_RATIO_VARIANCE = 0.02
_SHORT_RATIO_VARIANCE = 0.3
# A linear classifier needs a second feature, which starts here, to weigh high values more.
_VERY_ODD_LENGTH = 1.5  # standard deviations
_MOSTLY_COPIED = 0.4  # of the target's words
# These limits keep one feature from deciding a pair.
_MAX_ODD_LENGTH = 6
_MAX_LENGTH_EXCESS = 4
_MAX_UNMATCHED_NUMBERS = 3
_MAX_STOP_DIFFERENCE = 2
_MAX_STRUCTURE_DIFFERENCE = 9
# A side's numbers count fully if the other side has this share of them, over the whole sample.
_USUAL_SHARED_NUMBERS = 0.6
_PRIOR_SHARED_NUMBERS = 4
# Added to both terms of a side's coverage, so that a side with no known word is not suspect.
_PRIOR_EXPLAINED = 0.3
_PRIOR_EXPLICABLE = 0.5
_USUAL_COVERAGE = 0.55


class SurfaceFeatures:
    """Computes the features, after learning from a sample of the corpus what is usual in it."""

    def __init__(self, sample: Sequence[Pair], languages: Languages) -> None:
        self._languages = languages
        self._lexicon = Lexicon(sample)
        self._usual_ratio = median(map(_log_length_ratio, sample))
        self._number_weights = _number_weights(sample)

    def of(self, pair: Pair) -> dict[str, float]:
        """Return a pair's features by name."""
        ids = [stem_ids(text) for text in pair]
        mean_words = (len(ids[SOURCE]) + len(ids[TARGET])) / 2
        return {
            "size": math.log(mean_words),
            **self._length_and_ending_features(pair, mean_words),
            **_copy_features(pair),
            "other_numbers": self._unmatched_numbers(pair),
            **_punctuation_features(pair),
            **self._lexical_features(ids),
            "foreign": max(map(foreign_share, pair, self._languages)),
        }

    def _length_and_ending_features(self, pair: Pair, mean_words: float) -> dict[str, float]:
        """Return the signs that one side is cut off."""
        deviation = math.sqrt(_RATIO_VARIANCE + _SHORT_RATIO_VARIANCE / mean_words)
        target_excess = (_log_length_ratio(pair) - self._usual_ratio) / deviation
        odd_length = abs(target_excess)
        endings = [_ending(text) for text in pair]
        unended = endings.count("word")
        shorter = TARGET if target_excess < 0 else SOURCE
        is_cut_off = unended == 1 and endings[shorter] == "word"
        return {
            "odd_length": min(odd_length, _MAX_ODD_LENGTH),
            "very_odd_length": min(max(odd_length - _VERY_ODD_LENGTH, 0), _MAX_LENGTH_EXCESS),
            "other_ending": endings[SOURCE] != endings[TARGET],
            "one_unended": unended == 1,
            "short_and_unended": min(odd_length, _MAX_LENGTH_EXCESS) if is_cut_off else 0,
            "both_unended": unended == 2,
        }

    def _unmatched_numbers(self, pair: Pair) -> float:
        """Return the weight of the numbers that only one side has, against those that both have."""
        source, target = map(_numbers, pair)
        source_weight, target_weight = self._number_weights
        unmatched = source_weight * len(source - target) + target_weight * len(target - source)
        unmatched = min(unmatched, _MAX_UNMATCHED_NUMBERS * min(self._number_weights))
        return unmatched / (1 + len(source & target))

    def _lexical_features(self, ids: Sequence[Ids]) -> dict[str, float]:
        """Return the features from the lexicon: translated words, word order and language."""
        lexicon = self._lexicon
        sides = (SOURCE, TARGET)
        agreement = lexicon.agreement(ids[SOURCE], ids[TARGET])
        coverage = [
            (agreement.explained[side] + _PRIOR_EXPLAINED)
            / (agreement.explicable[side] + _PRIOR_EXPLICABLE)
            for side in sides
        ]
        explained = sum(agreement.explained)
        explicable = sum(agreement.explicable)
        fluency = [lexicon.fluency(side, ids[side]) / math.sqrt(len(ids[side])) for side in sides]
        return {
            "least_covered": min(coverage),
            "most_covered": max(coverage),
            "agreement": (explained - _USUAL_COVERAGE * explicable) / math.sqrt(explicable + 1),
            "displacement": agreement.displacement,
            "least_fluent": min(fluency),
            "uneven_fluency": abs(fluency[SOURCE] - fluency[TARGET]),
            "other_sides_words": max(lexicon.foreignness(side, ids[side]) for side in sides),
        }


def _copy_features(pair: Pair) -> dict[str, float]:
    source, target = ([word for word in words(text.lower()) if not word.isdigit()] for text in pair)
    source_words = set(source)
    copied = len([word for word in target if word in source_words]) / (len(target) + 1)
    return {
        "copied": copied,
        "mostly_copied": max(copied - _MOSTLY_COPIED, 0),
        "identical": bool(source) and source == target,
    }


def _punctuation_features(pair: Pair) -> dict[str, float]:
    structure = min(_count_difference(_STRUCTURE_MARK, pair), _MAX_STRUCTURE_DIFFERENCE)
    return {
        "other_case": {_opening_case(text) for text in pair} == {"upper", "lower"},
        "other_stops": min(_count_difference(_INNER_STOP, pair), _MAX_STOP_DIFFERENCE),
        "other_structure": math.sqrt(structure),
    }


def _number_weights(sample: Sequence[Pair]) -> list[float]:
    """Return how much an unmatched number on each side counts, from 0 to 1.

    Chinese laws, for example, spell their numbers out, so that there a missing one says nothing.
    """
    numbers = [(_numbers(source), _numbers(target)) for source, target in sample]
    shared = sum(len(source & target) for source, target in numbers) + _PRIOR_SHARED_NUMBERS
    totals = [sum(map(len, side)) + _PRIOR_SHARED_NUMBERS for side in zip(*numbers, strict=True)]
    return [min(1, shared / total / _USUAL_SHARED_NUMBERS) for total in totals]


def _log_length_ratio(pair: Pair) -> float:
    return math.log((len(pair[TARGET]) + 1) / (len(pair[SOURCE]) + 1))


def _numbers(text: str) -> set[int]:
    return set(map(int, _NUMBER.findall(text)))


def _count_difference(pattern: re.Pattern[str], pair: Pair) -> int:
    return abs(len(pattern.findall(pair[SOURCE])) - len(pattern.findall(pair[TARGET])))


def _ending(text: str) -> str:
    """Return how a text ends, inside any quotes or brackets: "word", "stop" or "mark"."""
    last = unicodedata.normalize("NFKC", text.rstrip(_CLOSING_MARKS)[-1:])[-1:]
    if words(last):
        return "word"
    return "stop" if last in _STOPS else "mark"


def _opening_case(text: str) -> str:
    """Return the case of the first letter or digit: "upper", "lower" or "none"."""
    first = next(filter(str.isalnum, text), "")
    if first.isupper():
        return "upper"
    return "lower" if first.islower() else "none"
