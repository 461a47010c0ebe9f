"""Split text of any script into words, for counting.

In a script that is written without spaces, each character counts as a word.
"""

import regex

from onmt_modular.text.scripts import UNSPACED_BY_PROPERTY

_WORD = rf"[{UNSPACED_BY_PROPERTY}]|[\w--[{UNSPACED_BY_PROPERTY}]]+"

words = regex.compile(_WORD, regex.VERSION1).findall
# This also gives each punctuation mark or symbol.
words_and_marks = regex.compile(rf"{_WORD}|\S", regex.VERSION1).findall
