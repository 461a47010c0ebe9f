"""Regular expressions for the inline codes of plain text.

Each one is bounded in length or can start only at the start of a run, so a search takes time in
proportion to the line.
"""

import re
from functools import cache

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

_SPACE = r"\s{1,40}+"
# A value may be as long as an embedded image.
_QUOTED = r"""(?:"[^"]*+"|'[^']*+')"""
_ATTRIBUTES = rf"(?:{_SPACE}[\w:.@*()\[\]-]{{1,40}}+){{1,4}}\s?=(?:{_QUOTED}|[^<>]){{0,2000}}+"
_BOOLEAN_ATTRIBUTES = (
    r"(?:\s(?:disabled|checked|selected|readonly|required|hidden|open|controls|autofocus|"
    r"multiple|download|async|defer|autoplay|loop|muted|novalidate|reversed)){1,4}"
)
# With neither kind of attribute, <path to file> is words.
_TAG_NAME = r"[A-Za-z][\w:.-]{0,80}+"
_NAMED_TAG = rf"</?{_TAG_NAME}(?:{_ATTRIBUTES}|{_BOOLEAN_ATTRIBUTES})?(?:{_SPACE})?/?>"
# But it is a tag if an end tag follows: <video playsinline>...</video>.
_CLOSED_TAG = (
    rf"<(?P<closed>{_TAG_NAME})(?:\s[\w:.-]{{1,40}}+){{1,4}}>(?=.{{0,500}}?</(?P=closed)>)"
)
# Inside a sentence, an empty element is like a word: an icon, or a blank that a script fills.
_EMPTY_ELEMENT = (
    r"(?<=\S\ )<(?P<empty>span|strong|em|[abi])(?:\s[^<>]{0,500}+)?></(?P=empty)>(?=[^<])"
)
_DECLARATION = r"<!(?i:doctype)\s[^<>]{1,500}+>|<\?xml\s[^<>]{1,200}+>|<!\[CDATA\[|\]\]>"
TAG = rf"{_NAMED_TAG}|</?\d{{1,3}}/?>"
_BBCODE = r"\[/?(?:b|i|u|s|url|color|size|quote|code)(?:=[^\]]{1,500}+)?\]"
_CODE_ELEMENTS = "code|kbd|samp|var|tt|pre|script|style|codeph|filepath|filename|command|envar"
_ELEMENT_CONTENT = "(?:[^<]|<(?!/?(?:{names})[ >])){{0,2000}}+"
_CODE_ELEMENT = (
    rf"<(?P<element>{_CODE_ELEMENTS})(?:\s[^<>]{{0,500}}+)?>"
    rf"{_ELEMENT_CONTENT.format(names=_CODE_ELEMENTS)}</(?P=element)>"
)
# A backtick is also a quotation mark, in 'this` and in GNU's `this'.
_BACKTICKS = r"``.{1,500}?``|(?<![^\W_])`(?!\s)[^`]{1,500}+(?<!\s)`|`[^`'\s]{1,80}+'"
# The word is kept whole, because 10<sup>6</sup> without its tags would read 106.
_RAISED_WORD = r"(?<!\w)\w{0,3}+(?:<su[bp]>[^<>\s]{1,10}+</su[bp]>\w{0,3}+)++(?!\w)"

ENTITY = r"&(?:[A-Za-z][\w.-]{1,30}|\#\d{1,7}|\#x[0-9A-Fa-f]{1,6});"
# Backslashes, entities, and the doubled apostrophe of Java's and ICU's messages.
_ESCAPED_CHARACTER = (
    rf"\\u[0-9A-Fa-f]{{4}}|\\'|(?!&amp;\#?\w{{1,30}};){ENTITY}|"
    r"(?<=[^\W\d])''(?=[^\W\d])|''(?=\{)|(?<=\})''"
)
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
    | (?<!\d)%(?:[-+_]\d{{0,2}})?[A-Za-z]{_NOT_BEFORE_WORD}         # strftime
    | \$t\([^()]{{1,200}}+\)                                        # i18next
    | \$\({_NAME}\) | \${_NAME}\$ | {_NOT_AFTER_WORD}\${_NAME}(?:\.{_NAME})*+
    | <%[^<>]{{0,200}}?%> | \[\[[^\[\]]{{1,80}}+\]\]                # templates
    | (?<![^\s("'„“«]):[a-z][a-z_]{{1,40}}+{_NOT_BEFORE_WORD}:?     # Laravel, emoji names
    | (?<![\w\#])\#[A-Z][A-Z0-9_]{{1,40}}+\#
"""
_PERCENT_NAME = rf"(?<!\d)%(?![sd]%[sd]){_NAME}(?<!%.)%|%[A-Z]{{3}}[A-Z_]{{0,40}}+"
_APPLE_PLURAL = rf"%\#@{_NAME}@"
# What a program fills in. A translation must hold these exactly as often as its source.
ARGUMENT = rf"{_PERCENT_NAME}|{_APPLE_PLURAL}|{PRINTF}|{BRACES}|{_OTHER_ARGUMENTS}"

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
        | [a-z]{{3,40}}+(?:\.[a-z]{{3,40}}+){{1,8}}+{_NOT_BEFORE_WORD}       # user.name
        | (?:{_MODIFIER_KEY}\+){{1,3}}(?:[A-Za-z0-9]{{1,12}}+|[^\s\w])       # keys
        | {_DATE_FIELD}(?:[-/.:]{_DATE_FIELD}){{1,5}}{_NOT_BEFORE_WORD}
      )
    | (?<![^\s("'„“«\[])(?:
          --[a-z][a-z0-9-]{{0,60}}+(?:=[\w./-]{{0,80}}\w)? | -[a-z](?![\w-])  # options
        | @[A-Za-z]\w{{1,40}}+(?:/{_NAME})? | \#[A-Za-z]\w{{2,40}}+          # mentions, hashtags
        | \?{_NAME}={_ADDRESS_TAIL}                                         # a URL's query
      )
"""
_PICTOGRAPH = "[\U0001f000-\U0001faff\u2600-\u27bf\u2b50-\u2b55\u231a\u231b\u23e9-\u23fa]"
_KEYCAP_OR_SYMBOL = r"[0-9\#*]\ufe0f?\u20e3|[\u00a9\u00ae\u203c-\u3299]\ufe0f"
_EMOJI = (
    rf"(?:(?:{_PICTOGRAPH}|{_KEYCAP_OR_SYMBOL})[\ufe0f\u200d\U000e0020-\U000e007f]*+)++"
    r"|(?<!\S)[:;]-?[)(DP](?!\S)"
)
_INLINE_TARGET = r"""\]\((?:[^()\s]|\([^()\s]{0,80}+\)){1,2000}+(?:\ "[^"]{0,200}+")?\)"""
_REFERENCE_TARGET = r"(?<=[^\W\d]{2})\]\[\w[\w\ -]{0,40}+\]"  # [the guide][1], but not a[i][j]
_LINK_TARGET = f"(?:{_INLINE_TARGET}|{_REFERENCE_TARGET})"
_FOOTNOTE = r"\[\^\w{1,40}+\]"
_APPENDED_ACCELERATOR = r"\ ?\([&_][A-Z0-9]\)"  # as in Chinese and Japanese menus

# The name of the group that matched says what was found.
_ANY_CODE = rf"""
      (?P<code_span>{_BACKTICKS}|{_CODE_ELEMENT}|{_RAISED_WORD}|<!--.{{0,500}}?-->)
    | (?P<empty_element>{_EMPTY_ELEMENT})
    | (?P<tag>{TAG}|{_CLOSED_TAG}|{_BBCODE})
    | (?P<link_open>!?\[(?=[^\[\]]{{0,500}}+{_LINK_TARGET}))
    | (?P<link_close>{_LINK_TARGET})
    | (?P<escape>(?:\\[nr])++(?:\ (?!\ ))?)
    | (?P<gap>\ ?(?:\\t|\t|\ \ \ |\ \|\ )(?:[\ \t]|\\t)*+
        |{_DECLARATION}|{_APPENDED_ACCELERATOR})
    | (?P<escaped_character>{_ESCAPED_CHARACTER})
    | (?P<placeholder>%%|&&|&amp;\#?\w{{1,30}};|{ARGUMENT}|{_ADDRESS}|{_FOOTNOTE}|[{MARKERS}]
        |\x1b\[[\d;]{{0,40}}m|\\(?:x[0-9A-Fa-f]{{2}}|[\\"]))
    | (?P<identifier>{_IDENTIFIER})
    | (?P<emoji>{_EMOJI})
    | (?P<emphasis>(?<!\*)\*{{1,3}}+(?!\*)|~~|(?<!\w)_{{1,2}}+|_{{1,2}}+(?!\w))
"""
# Most lines of prose hold none of these, and need no search for codes.
MAY_HOLD_CODE = re.compile(
    rf"[<\[\]\\%&{{$#*~_`@|/\t\x1b+{MARKERS}]|[.:;](?!\s|$)|--|\(\)|[a-z][A-Z]|   | -\w|^-|"
    rf"{_DATE_FIELD}-|{_PICTOGRAPH}|[\ufe0f\u20e3=]|''"
)


@cache
def any_code() -> re.Pattern[str]:
    """Return the pattern of all codes. Compiling it would slow the start of a line without any."""
    return re.compile(_ANY_CODE, re.VERBOSE)
