"""What a module knows of its languages' letters and spaces beyond its backbone's vocabulary."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onmt_modular.text.languages import Direction, base_language
from onmt_modular.text.missing_letters import MOST_LETTERS, MissingLetters
from onmt_modular.text.no_break_spaces import learn_no_break_spaces
from onmt_modular.text.normalizing import normalize_characters
from onmt_modular.text.tokenizers.tokenizer import UNKNOWN_MARK, Side, Tokenizer
from onmt_modular.text.word_lists import word_list

_WORD = re.compile(rf"[\w{UNKNOWN_MARK}]+")
# A source letter belongs to the language, and not to foreign names, if it is in this many words
# that their translations do not copy.
_FEWEST_SOURCE_WORDS = 5
# Modules of format version 1 learnt to write these for T5's missing Ä and Ö.
_DIGRAPH = re.compile(r"\b(?:Ae(?!ro)|Oe)(?=[a-zß])|(?:AE(?!RO|UV\b)|OE)(?=[A-Zß])")


@dataclass(frozen=True)
class Spelling:
    source: MissingLetters = field(default_factory=MissingLetters)
    target: MissingLetters = field(default_factory=MissingLetters)
    no_break_spaces: Mapping[str, str] = field(default_factory=dict)
    writes_digraphs: bool = False

    @classmethod
    def learn(
        cls,
        tokenizer: Tokenizer,
        direction: Direction,
        pairs: Iterable[tuple[str, str]] = (),
        writes_digraphs: bool = False,
    ) -> "Spelling":
        """Learn from training pairs, and from the few sample words of a language's word list."""
        source_sample, target_sample = (
            _sample(each) for each in (direction.source, direction.target)
        )
        source_words, target_words, targets = Counter[str](), Counter[str](), [target_sample]
        for pair in pairs:
            source, target = map(normalize_characters, pair)
            targets.append(target)
            if not (source.isascii() and target.isascii()):
                # A word on both sides is a name, which travels as a placeholder.
                in_source, in_target = set(_WORD.findall(source)), set(_WORD.findall(target))
                source_words.update(word for word in in_source - in_target if not word.isascii())
                target_words.update(word for word in in_target - in_source if not word.isascii())
        return cls(
            _learn_side(tokenizer.source, source_sample, source_words, _FEWEST_SOURCE_WORDS),
            _learn_side(tokenizer.target, target_sample, target_words, fewest_words=1),
            learn_no_break_spaces(targets),
            writes_digraphs,
        )

    @classmethod
    def of_untaught(cls, tokenizer: Tokenizer, direction: Direction) -> "Spelling":
        """Return that of a bare backbone, or of a module that was stored without one."""
        lacks_umlauts = not any(map(tokenizer.target.reading, "ÄÖ"))
        is_german = base_language(direction.target) == "de"
        return cls.learn(tokenizer, direction, writes_digraphs=is_german and lacks_umlauts)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any] | None) -> "Spelling | None":
        """Read what `asdict` stored, if anything. It may come from a stranger's zoo."""
        if stored is None:
            return None
        source, target = (
            MissingLetters(str(stored[side]["letters"]), _strings(stored[side]["by_context"]))
            for side in ("source", "target")
        )
        spaces = _strings(stored["no_break_spaces"])
        return cls(source, target, spaces, bool(stored["writes_digraphs"]))

    def encode_source(self, text: str, side: Side) -> str:
        """Spell a source. A model reads a missing capital best as its small letter."""
        if text.isascii():
            return text
        small = {ord(c): c.lower() for c in self.source.letters if side.reading(c.lower())}
        return self.source.encode(text.translate(small))

    def decode_target(self, text: str, source: str) -> str:
        """Give a model's text its missing letters, and a word from `source` its spelling."""
        if self.writes_digraphs:
            text = _DIGRAPH.sub(lambda found: _from_digraph(found, source), text)
        if self.source.letters and not source.isascii():
            words = _WORD.findall(source)
            small = {ord(letter): letter.lower() for letter in self.source.letters}
            spelt = {self.source.marked(word): word for word in words}
            spelt |= {word.translate(small): word for word in words}
            spelt |= {word: word for word in words}
            text = _WORD.sub(lambda word: spelt.get(word[0], word[0]), text)
        if UNKNOWN_MARK in text:
            # On its own, the token is more likely a symbol that the backbone saw in pretraining.
            alone = rf"(?<=\S )(?<![.!?:«] ){UNKNOWN_MARK}(?!\w)|(?<=[^\w\s]){UNKNOWN_MARK}(?!\w)"
            text = " ".join(self.target.decode(re.sub(alone, "", text)).split())
        return text


def _strings(table: Any) -> dict[str, str]:
    return {str(key): str(value) for key, value in dict(table).items()}


def _sample(language: str) -> str:
    listed = word_list(base_language(language))
    return listed.spelling_sample if listed else ""


def _learn_side(side: Side, sample: str, words: Counter[str], fewest_words: int) -> MissingLetters:
    counts = Counter(letter for word in words for letter in set(word))
    frequent = [letter for letter, count in counts.most_common() if count >= fewest_words]
    frequent.sort(key=lambda letter: (-counts[letter], letter))
    candidates = dict.fromkeys([*sample, *frequent])
    letters = "".join(letter for letter in candidates if _needs_the_token(letter, side))
    texts: Sequence[str] = [sample, *sorted(words.elements())]
    return MissingLetters.learn(letters[:MOST_LETTERS], texts)


def _needs_the_token(letter: str, side: Side) -> bool:
    """Whether the vocabulary lacks a letter, and its unknown token can stand inside a word."""
    if letter.isascii() or not letter.isalpha() or side.reading(letter):
        return False
    pieces = side.segmenter.split(f"a{letter}0a")
    marked = [piece if side.knows([piece]) else UNKNOWN_MARK for piece in pieces]
    return side.segmenter.join(marked).strip() == f"a{UNKNOWN_MARK}0a"


def _from_digraph(found: re.Match[str], source: str) -> str:
    with_next = found.string[found.start() : found.end() + 1]
    if with_next.lower() in source.lower():  # a name such as Oettinger, ISRAEL or OECD
        return found[0]
    return "Ö" if found[0].startswith("O") else "Ä"
