"""A reversible spelling for the letters that a vocabulary lacks.

Such a letter is written as the unknown token, which is what a backbone learnt to write there. Its
neighbours say which letter it is, by a table that is counted from the training text: T5's
`No<unk>l` is `Noël`. Where the table would be wrong, the letter's number follows the token.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from onmt_modular.text.tokenizers.tokenizer import UNKNOWN_MARK

MOST_LETTERS = 100  # so that two digits number them

# Characters to the left and right of a letter, from the least telling context to the most.
_CONTEXTS = ((0, 0), (1, 0), (1, 1), (1, 2), (2, 3), (3, 4))
_WIDEST = 4
_NOT_A_LETTER = re.compile(rf"[^\w{UNKNOWN_MARK}]|[\d_]")


@dataclass(frozen=True)
class MissingLetters:
    letters: str = ""  # in the order of their numbers
    by_context: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def learn(cls, letters: str, texts: Iterable[str]) -> "MissingLetters":
        """Count which of `letters` stands in each context. Keep a context only where it tells."""
        bare = cls(letters)
        seen = Counter[tuple[tuple[str, ...], str]]()
        for text in texts if letters else ():
            marked = bare.marked(text)
            seen.update((_contexts(marked, at), text[at]) for at in _marks(marked))
        table: dict[str, str] = {}
        for level in range(len(_CONTEXTS)):
            counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
            for (contexts, letter), count in seen.items():
                counts[contexts[: level + 1]][letter] += count
            for contexts, candidates in counts.items():
                if (best := candidates.most_common(1)[0][0]) != _predict(table, contexts):
                    table[contexts[-1]] = best
        return cls(letters, table)

    def marked(self, text: str) -> str:
        """Return text with `UNKNOWN_MARK` for each of the letters."""
        return text.translate(dict.fromkeys(map(ord, self.letters), UNKNOWN_MARK))

    def encode(self, text: str) -> str:
        """Add a letter's number where it is needed. The tokenizer makes the letter unknown."""
        marked, parts, done = self.marked(text), [], 0
        for at in _marks(marked):
            following = marked[at + 1 : at + 2]
            # A digit would be read as the number, and two unknown letters as one token.
            is_unclear = following.isdigit() or following == UNKNOWN_MARK
            if is_unclear or _predict(self.by_context, _contexts(marked, at)) != text[at]:
                parts += [text[done : at + 1], f"{self.letters.index(text[at]):0{self._digits}}"]
                done = at + 1
        return "".join([*parts, text[done:]])

    def decode(self, text: str) -> str:
        """Turn each `UNKNOWN_MARK` into its letter. With no letters, the marks are dropped."""
        first, *rest = text.split(UNKNOWN_MARK)
        named = [self._named(part) for part in rest]
        rest = [
            part[self._digits :] if letter else part
            for part, letter in zip(rest, named, strict=True)
        ]
        marked = UNKNOWN_MARK.join([first, *rest])
        parts = [first]
        for at, letter, part in zip(_marks(marked), named, rest, strict=True):
            parts += [letter or _predict(self.by_context, _contexts(marked, at)), part]
        return "".join(parts)

    @property
    def _digits(self) -> int:
        return len(str(max(0, len(self.letters) - 1)))

    def _named(self, following: str) -> str:
        number = following[: self._digits]
        is_number = len(number) == self._digits and number.isascii() and number.isdigit()
        return self.letters[int(number) : int(number) + 1] if is_number else ""


def _marks(marked: str) -> Iterator[int]:
    return (found.start() for found in re.finditer(UNKNOWN_MARK, marked))


def _contexts(marked: str, at: int) -> tuple[str, ...]:
    """Return a mark's contexts, such as `o|l`. A space stands for all beyond its word."""
    left = _NOT_A_LETTER.split(marked[max(0, at - _WIDEST) : at])[-1].rjust(_WIDEST)
    right = _NOT_A_LETTER.split(marked[at + 1 : at + 1 + _WIDEST])[0].ljust(_WIDEST)
    return tuple(f"{left[_WIDEST - before :]}|{right[:after]}" for before, after in _CONTEXTS)


def _predict(table: Mapping[str, str], contexts: tuple[str, ...]) -> str:
    return next((table[context] for context in reversed(contexts) if context in table), "")
