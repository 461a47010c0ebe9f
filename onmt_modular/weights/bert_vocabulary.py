"""The alignment model's vocabularies, and embeddings for pieces that a BERT does not have."""

import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product

import numpy as np

from onmt_modular.text.tokenizers.wordpiece import (
    CONTINUED,
    JOINER,
    SPACE,
    is_han,
    is_mark,
    longest_first,
    marked_pieces,
)
from onmt_modular.weights.architecture import Array
from onmt_modular.weights.readers.bert import Bert

START, END, UNKNOWN = "<s>", "</s>", "<unk>"

_THEIR_NAMES = {START: "[CLS]", END: "[SEP]", UNKNOWN: "[UNK]"}
# Multilingual BERT has none of the typographic ones.
_LOOKALIKES = dict(zip("“”„«»‘’‚‹›`–—…", "\"\"\"\"\"''''''--.", strict=True))
_LATIN = "".join(map(chr, [*range(0x21, 0x7F), *range(0xA1, 0x180)])) + "€™•→‰ẞ"
_RAREST_SCRIPT = 0.0005  # of a side's letters


def source_vocabulary(bert: Bert, lines: Sequence[str]) -> list[str]:
    """BERT's pieces, less those in other scripts, whose words are better copied than read."""
    scripts = _scripts(lines)
    pieces = (piece for piece in bert.vocabulary if scripts.issuperset(map(_script, piece)))
    # Or the quotes and apostrophes that it lacks would be copied into the translation.
    return list(dict.fromkeys([UNKNOWN, *pieces, *_spelling({*_LATIN, *_LOOKALIKES})]))


def target_vocabulary(bert: Bert, lines: Sequence[str], source_pieces: Iterable[str]) -> list[str]:
    """The pieces that the lines need, and the single characters that spell any other text."""

    @cache
    def split(word: str) -> list[str]:
        folded = bert.normalise(word)
        theirs = longest_first(folded if len(folded) == len(word) else word, bert.ids)
        # Cut where BERT does, but keep the case and accents that an uncased one drops.
        ends = np.cumsum([len(piece.removeprefix(CONTINUED)) for piece in theirs]).tolist()
        return [
            CONTINUED * (start > 0) + word[start:end]
            for start, end in zip([0, *ends], ends, strict=False)
        ]

    counts = Counter(piece for line in lines for piece in marked_pieces(line, split))
    scripts, known = (
        _scripts(lines),
        "".join([_LATIN, *_LOOKALIKES, *bert.vocabulary, *source_pieces]),
    )
    alphabet = {character for character in set(known) if _script(character) in scripts}
    alphabet |= {each.upper() for each in alphabet if len(each.upper()) == 1} | set("".join(counts))
    marks = product(["", JOINER], [*string.punctuation, *_LOOKALIKES], ["", JOINER])
    common = [piece for piece, _ in counts.most_common()]
    return list(
        dict.fromkeys(
            [*_THEIR_NAMES, JOINER, SPACE, *common, *map("".join, marks), *_spelling(alphabet)]
        )
    )


def transplant(table: Array, bert: Bert, pieces: Sequence[str]) -> Array:
    """A row for each piece: BERT's own if it has the piece, else the mean of the piece's parts."""
    rows = np.empty((len(pieces), *table.shape[1:]), np.float32)
    for at, piece in enumerate(pieces):
        own = bert.ids.get(_THEIR_NAMES.get(piece, piece))
        rows[at] = table[_parts(piece, bert)].mean(0) if own is None else table[own]
    return rows


def _spelling(alphabet: set[str]) -> list[str]:
    return [
        prefix + character
        for character in sorted(alphabet - {JOINER, SPACE})
        for prefix in ([""] if is_mark(character) or is_han(character) else ["", CONTINUED])
        if not character.isspace() and character != "\xad"
    ]


def _parts(piece: str, bert: Bert) -> list[int]:
    text = bert.normalise(piece.removeprefix(CONTINUED).strip(JOINER))
    if len(text) == 1 and text not in bert.ids:
        text = _LOOKALIKES.get(text, unicodedata.normalize("NFKD", text)[0])
    parts = longest_first(text, bert.ids, continued=piece.startswith(CONTINUED))
    return [bert.ids[part] for part in parts if part in bert.ids] or [bert.ids["[UNK]"]]


def _scripts(lines: Sequence[str]) -> set[str]:
    letters = Counter[str]()
    for character, count in Counter("".join(lines)).items():
        letters[_script(character)] += count
    return {"", "LATIN", *(s for s, n in letters.items() if n > _RAREST_SCRIPT * letters.total())}


@cache
def _script(character: str) -> str:
    """Empty for what is no letter. Letters such as º and µ count as Latin."""
    if character <= "\xff":
        return "LATIN"
    is_letter = unicodedata.category(character)[0] in "LM"
    return unicodedata.name(character, "?").split()[0] if is_letter else ""
