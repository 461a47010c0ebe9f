"""The alignment model's vocabularies, and embeddings for pieces that a BERT does not have."""

import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, pairwise, product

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

_BERT_SPECIALS = {START: "[CLS]", END: "[SEP]", UNKNOWN: "[UNK]"}
# Multilingual BERT lacks typographic marks, so each starts from a plain one's embedding.
_LOOKALIKES = dict(zip("“”„«»‘’‚‹›`–—…", "\"\"\"\"\"''''''--.", strict=True))
_LATIN = "".join(map(chr, [*range(0x21, 0x7F), *range(0xA1, 0x180)])) + "€™•→‰ẞ"
_MIN_SCRIPT_SHARE = 0.0005  # of a side's characters; a rarer script is taken for noise


def source_vocabulary(bert: Bert, lines: Sequence[str]) -> list[str]:
    """Return BERT's pieces, without those in scripts that the lines do not use.

    Words in such scripts are better copied to the translation than read by the model.
    """
    scripts = _scripts_in(lines)
    pieces = (piece for piece in bert.vocabulary if scripts.issuperset(map(_script, piece)))
    # Quotes and apostrophes that BERT lacks are added, or they would be copied as unknown text.
    return list(dict.fromkeys([UNKNOWN, *pieces, *_character_pieces({*_LATIN, *_LOOKALIKES})]))


def target_vocabulary(bert: Bert, lines: Sequence[str], source_pieces: Iterable[str]) -> list[str]:
    """Return the pieces that the lines need, and single characters for any other text."""

    @cache
    def split(word: str) -> list[str]:
        folded = bert.normalise(word)
        pieces = longest_first(folded if len(folded) == len(word) else word, bert.ids)
        # Cut where BERT does, but keep the case and accents that an uncased one drops.
        ends = list(accumulate(len(piece.removeprefix(CONTINUED)) for piece in pieces))
        return [
            CONTINUED + word[start:end] if start else word[:end]
            for start, end in pairwise([0, *ends])
        ]

    counts = Counter(piece for line in lines for piece in marked_pieces(line, split))
    scripts = _scripts_in(lines)
    known = "".join([_LATIN, *_LOOKALIKES, *bert.vocabulary, *source_pieces])
    alphabet = {character for character in set(known) if _script(character) in scripts}
    alphabet |= {each.upper() for each in alphabet if len(each.upper()) == 1} | set("".join(counts))
    marks = product(["", JOINER], [*string.punctuation, *_LOOKALIKES], ["", JOINER])
    common = [piece for piece, _ in counts.most_common()]
    return list(
        dict.fromkeys(
            [
                *_BERT_SPECIALS,
                JOINER,
                SPACE,
                *common,
                *map("".join, marks),
                *_character_pieces(alphabet),
            ]
        )
    )


def rows_for_pieces(table: Array, bert: Bert, pieces: Sequence[str]) -> Array:
    """Return a row of `table` for each piece: BERT's own, or the mean of its parts'."""
    rows = np.empty((len(pieces), *table.shape[1:]), np.float32)
    for index, piece in enumerate(pieces):
        bert_id = bert.ids.get(_BERT_SPECIALS.get(piece, piece))
        rows[index] = table[_bert_ids(piece, bert)].mean(0) if bert_id is None else table[bert_id]
    return rows


def _character_pieces(alphabet: set[str]) -> list[str]:
    """Return each character as a piece that starts a word and, if it can, continues one."""
    return [
        prefix + character
        for character in sorted(alphabet - {JOINER, SPACE})
        for prefix in ([""] if is_mark(character) or is_han(character) else ["", CONTINUED])
        if not character.isspace() and character != "\xad"
    ]


def _bert_ids(piece: str, bert: Bert) -> list[int]:
    """Return the ids of the pieces into which BERT splits a piece that it lacks."""
    text = bert.normalise(piece.removeprefix(CONTINUED).strip(JOINER))
    if len(text) == 1 and text not in bert.ids:
        text = _LOOKALIKES.get(text, unicodedata.normalize("NFKD", text)[0])
    parts = longest_first(text, bert.ids, continued=piece.startswith(CONTINUED))
    return [bert.ids[part] for part in parts if part in bert.ids] or [bert.ids["[UNK]"]]


def _scripts_in(lines: Sequence[str]) -> set[str]:
    """Return the scripts that the lines use. Latin and non-letters ("") always count."""
    counts = Counter[str]()
    for character, count in Counter("".join(lines)).items():
        counts[_script(character)] += count
    threshold = _MIN_SCRIPT_SHARE * counts.total()
    return {"", "LATIN"} | {script for script, count in counts.items() if count > threshold}


@cache
def _script(character: str) -> str:
    """Return a letter's script, or "" for a non-letter. All of Latin-1 (º, µ) counts as Latin."""
    if character <= "\xff":
        return "LATIN"
    is_letter = unicodedata.category(character)[0] in "LM"
    return unicodedata.name(character, "?").split()[0] if is_letter else ""
