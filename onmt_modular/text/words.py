"""Words of any script, for counting. Where a script has no spaces, each character is one."""

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = rf"[{_UNSPACED}]|[\w--[{_UNSPACED}]]+"

words = regex.compile(_WORD, regex.VERSION1).findall
words_and_marks = regex.compile(rf"{_WORD}|\S", regex.VERSION1).findall
