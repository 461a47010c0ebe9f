"""Regular expressions for the inline codes of plain text.

Each one is bounded in length or can start only at the start of a run, so a search takes time in
proportion to the line.
"""

import re

from onmt_modular.text.inline.segment import MARKERS
from onmt_modular.text.scripts import CJK

_NOT_IN_ADDRESS = rf"""\s<>"“”„«»`\\{CJK}"""
_ADDRESS_TAIL = rf"""(?:[^{_NOT_IN_ADDRESS}]*[^{_NOT_IN_ADDRESS}.,;:!?)\]'’*_])"""
# A closing bracket belongs to an address only if it also opens there, as in Wikipedia's.
_URL_TAIL = rf"(?:[^{_NOT_IN_ADDRESS}()]{{0,500}}\([\w,.-]{{1,80}}\)|{_ADDRESS_TAIL})"
_WINDOWS_FOLDERS = r"(?:(?:[\w.$()-]{1,80}\s){0,2}[\w.$()-]{1,80}\\)*+"  # Program Files (x86)
_NAME = "[A-Za-z_][A-Za-z0-9_]{0,80}+"
_NOT_AFTER_WORD = "(?<![A-Za-z0-9_À-ɏ])"
_NOT_BEFORE_WORD = "(?![A-Za-z0-9_À-ɏ])"
_FILE_ENDINGS = (
    "com|org|net|edu|gov|io|eu|int|info|de|fr|uk|txt|json|ya?ml|toml|ini|cfg|conf|xml|html?|css|"
    "jsx?|tsx?|py|sh|exe|dll|jar|zip|tar|gz|pdf|docx?|xlsx?|pptx?|csv|tsv|png|jpe?g|gif|svg|"
    "mp[34]|log|md|rst|php|sql|db|cpp|java|desktop|lock|bak|tmp"
)
_MODIFIER_KEY = "(?:Ctrl|Strg|Alt|Shift|Umschalt|Maj|Cmd|Meta|Super|Win|Option|CTRL|ALT|SHIFT)"
_DATE_FIELD = "(?:YYYY|YY|MM|DD|HH|yyyy|yy|mm|dd|hh|ss)"

_QUOTED = r"""(?:"[^"]{0,2000}+"|'[^']{0,2000}+')"""
_ATTRIBUTES = rf"(?:\s[\w:.-]{{1,40}}+){{1,4}}\s?=(?:{_QUOTED}|[^<>]){{0,2000}}+"
_BOOLEAN_ATTRIBUTES = (
    r"(?:\s(?:disabled|checked|selected|readonly|required|hidden|open|controls|autofocus|"
    r"multiple|download|async|defer|autoplay|loop|muted|novalidate|reversed)){1,4}"
)
# With neither kind of attribute, <path to file> is words.
_NAMED_TAG = rf"</?[A-Za-z][\w:.-]{{0,80}}+(?:{_ATTRIBUTES}|{_BOOLEAN_ATTRIBUTES})?\s?/?>"
TAG = rf"{_NAMED_TAG}|</?\d{{1,3}}/?>"
_BBCODE = r"\[/?(?:b|i|u|s|url|color|size|quote|code)(?:=[^\]]{1,500}+)?\]"
_CODE_ELEMENTS = "code|kbd|samp|var|tt|pre|script|style|codeph|filepath|filename|command|envar"
_ELEMENT_CONTENT = "(?:[^<]|<(?!/?(?:{names})[ >])){{0,2000}}+"
_CODE_ELEMENT = (
    rf"<(?P<element>{_CODE_ELEMENTS})(?:\s[^<>]{{0,500}}+)?>"
    rf"{_ELEMENT_CONTENT.format(names=_CODE_ELEMENTS)}</(?P=element)>"
)
# The word is kept whole, because 10<sup>6</sup> without its tags would read 106.
_RAISED_WORD = r"(?<!\w)\w{0,3}+(?:<su[bp]>[^<>\s]{1,10}+</su[bp]>\w{0,3}+)++(?!\w)"

ENTITY = r"&(?:[A-Za-z][\w.-]{1,30}|\#\d{1,7}|\#x[0-9A-Fa-f]{1,6});"
_PRINTF_OPTIONS = r"[-+\#0']{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:hh?|ll?|[Lzjt])?"
# No conversion that words commonly start with, and none after a digit: 5%ige is German.
UNNUMBERED_PRINTF = rf"(?<!\d)%(?:{_PRINTF_OPTIONS}[sdifuxXcgeoprm@]|n)"
PRINTF = rf"%(?:\d{{1,2}}\$|\(\w{{1,40}}\)){_PRINTF_OPTIONS}[A-Za-z@]|{UNNUMBERED_PRINTF}"
BRACES = (
    r"\{\{\{[^{}]{0,200}+\}\}\}|\{\{[^{}]{0,200}+\}\}|\{%[^{}]{0,200}?%\}"
    r"|[$%\#]?\{(?:[^{}]|\{\w{0,40}\}){0,80}+\}"
)
_OTHER_ARGUMENTS = rf"""
      %L?\d{{1,2}}(?!\d) | %Ln                                      # Qt
    | (?<!\d)%[A-Za-z]{_NOT_BEFORE_WORD}                            # strftime
    | \$\({_NAME}\) | \${_NAME}\$ | {_NOT_AFTER_WORD}\${_NAME}(?:\.{_NAME})*+
    | <%[^<>]{{0,200}}?%> | \[\[[^\[\]]{{1,80}}+\]\]                # templates
    | (?<![^\s("'„“«]):[a-z][a-z_]{{1,40}}+{_NOT_BEFORE_WORD}:?     # Laravel, emoji names
    | (?<![\w\#])\#[A-Z][A-Z0-9_]{{1,40}}+\#
"""
_PERCENT_NAME = rf"(?<!\d)%(?![sd]%[sd]){_NAME}(?<!%.)%|%[A-Z]{{3}}[A-Z_]{{0,40}}+"
# What a program fills in. A translation must hold these exactly as often as its source.
ARGUMENT = rf"{_PERCENT_NAME}|{PRINTF}|{BRACES}|{_OTHER_ARGUMENTS}"

_ADDRESS = rf"""
      \b(?:[a-z]{{2,9}}://|www\.|mailto:){_URL_TAIL}
    | (?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+                          # mail address
    | (?:\b[A-Za-z]:\\|\\\\(?=\w)){_WINDOWS_FOLDERS}{_ADDRESS_TAIL}?      # Windows path
    | (?<![\w/<.-])(?:~|\.\.?)?/[\w.-]++/(?:[\w./-]*[\w/])?               # Unix path
    | (?<![A-Za-z0-9_./*-])(?:[A-Za-z0-9_*-]{{1,80}}+[./]){{0,8}}[A-Za-z0-9_*-]{{1,80}}+
        \.(?:{_FILE_ENDINGS}){_NOT_BEFORE_WORD}(?:\.[a-z]{{2,4}}\b)?(?:/{_ADDRESS_TAIL})?
"""
_IDENTIFIER = rf"""
      {_NOT_AFTER_WORD}(?<!\.)(?:
          {_NAME}(?:(?:\.|::|->){_NAME}){{0,8}}+\(\)                        # a call
        | (?:{_NAME}(?:\.|::)){{0,8}}(?:
              __[a-z]{{2,20}}__
            | [A-Za-z][A-Za-z0-9]{{0,40}}+(?:_[A-Za-z0-9]{{1,40}}+){{1,12}}+  # snake_case
            | [a-z]{{2,40}}+(?:[A-Z][a-z0-9]{{2,40}}+){{1,12}}+               # camelCase
          ){_NOT_BEFORE_WORD}
        | (?:{_MODIFIER_KEY}\+){{1,3}}(?:[A-Za-z0-9]{{1,12}}+|[^\s\w])       # keys
        | {_DATE_FIELD}(?:[-/.:]{_DATE_FIELD}){{1,5}}{_NOT_BEFORE_WORD}
      )
    | (?<![^\s("'„“«\[])(?:
          --[a-z][a-z0-9-]{{0,60}}+(?:=[\w./-]{{0,80}}\w)? | -[a-z](?![\w-])  # options
        | @[A-Za-z]\w{{1,40}}+ | \#[A-Za-z]\w{{2,40}}+                       # mentions, hashtags
      )
"""
_PICTOGRAPH = "[\U0001f000-\U0001faff\u2600-\u27bf\u2b50-\u2b55\u231a\u231b\u23e9-\u23fa]"
_EMOJI = rf"(?:{_PICTOGRAPH}[\ufe0f\u200d\U000e0020-\U000e007f]*+)++|(?<!\S)[:;]-?[)(DP](?!\S)"
_LINK_TARGET = r"""\]\((?:[^()\s]|\([^()\s]{0,80}+\)){1,2000}+(?:\ "[^"]{0,200}+")?\)"""

# The name of the group that matched says what was found.
ANY_CODE = re.compile(
    rf"""
      (?P<code_span>``.{{1,500}}?``|`[^`]{{1,500}}+`|{_CODE_ELEMENT}|{_RAISED_WORD}|<!--.{{0,500}}?-->)
    | (?P<tag>{TAG}|{_BBCODE})
    | (?P<link_open>!?\[(?=[^\[\]]{{0,500}}+{_LINK_TARGET}))
    | (?P<link_close>{_LINK_TARGET})
    | (?P<escape>(?:\\[nr])++)
    | (?P<gap>\ ?(?:\\t|\t|\ \ \ |\ \|\ )(?:[\ \t]|\\t)*+)
    | (?P<placeholder>%%|&&|{ENTITY}|{ARGUMENT}|{_ADDRESS}|\x1b\[[\d;]{{0,40}}m|[{MARKERS}]
        |\\(?:u[0-9A-Fa-f]{{4}}|x[0-9A-Fa-f]{{2}}|[\\"]))
    | (?P<identifier>{_IDENTIFIER})
    | (?P<emphasis>(?<!\*)\*{{1,3}}+(?!\*)|~~|(?<!\w)_{{1,2}}+|_{{1,2}}+(?!\w))
    | (?P<emoji>{_EMOJI})
    """,
    re.VERBOSE,
)
# Most lines of prose hold none of these, and need no search for codes.
MAY_HOLD_CODE = re.compile(
    rf"[<\[\]\\%&{{$#*~_`@|/\t\x1b+{MARKERS}]|[.:;](?!\s|$)|--|\(\)|[a-z][A-Z]|   | -\w|^-|"
    rf"{_DATE_FIELD}-|{_PICTOGRAPH}"
)
