"""Full stops that end no sentence. The lists know English and German best."""

import re

_TITLES = (
    "Dr|Mr|Mrs|Ms|Prof|St|Mt|Jr|Sr|Hon|Rev|Gen|Gov|Sen|Rep|Pres|Lt|Col|Capt|Sgt|Inc|Ltd|Co|Corp|"
    "Bros|Dept|Art|Fig|Vol|Ph|Eur|Hr|Fr|Nr|Abs|Abb|ABl|BGBl|Bd|Mio|Mrd|Tsd|MwSt|Ing|MM|Mme|Mlle|"
    "Sra|Dra|Sig|al|lt"
)
_WORDS = "vs|cf|ca|approx|incl|excl|resp|esp|viz"
_GERMAN_WORDS = (
    "bzw|vgl|sog|ggf|evtl|inkl|zzgl|bzgl|gem|max|min|mind|einschl|entspr|allg|durchschn|engl|lit"
)
_BEFORE_NUMBERS = (
    r"\d+|jan|feb|mar|apr|jun|jul|aug|sept?|o[ck]t|nov|de[cz]|mon|tues?|wed|thu|fri|sat|sun|nos?|"
    r"arts?|figs?|vols?|paras?|sect?|ch|chap|kap|pp|pt|tab|eq|ref|ver|tel|ext|min|max|rd|rn|rs|"
    r"ziff|anm|reg|dir"
)
_OPENERS = "The|This|These|That|It|If|In|Do|Then|There|They|You|We|He|She|Der|Die|Das|Es|Sie|Wenn"
_NAMED_BY_LETTERS = r"\d|vitamin|hepatitis|type|typ|class|group|grade|plan|annex|anhang|part|drive"
_START = r"""(?<![^ .("„“«‘\[-])['´]?"""
_ABBREVIATION = re.compile(rf"{_START}(?:{_TITLES}|(?i:{_WORDS})|\w\. ?[^\W\d]) ?$")  # e.g., z. B.
_GERMAN_ABBREVIATION = re.compile(rf"(?:{_START}(?i:{_GERMAN_WORDS})|[Ss]tr) ?$")
_INITIAL = re.compile(rf"{_START}[^\W\d] ?$")
_NAMING_LETTER = re.compile(rf"(?:{_NAMED_BY_LETTERS}) [^\W\d]$", re.IGNORECASE)  # "vitamin D."
_BEFORE_A_NUMBER = re.compile(rf"\b(?:{_BEFORE_NUMBERS}) ?$", re.IGNORECASE)
_is_opener = re.compile(_OPENERS).fullmatch
_ORDINAL = re.compile(r"(?<![\w.,])(?:(?:\d\d?\.)?\d{1,3}|[IVX]{1,4}) ?$")
_LABEL = r"\W{0,2}(?:[\d.]{1,8}[A-Za-z]?|[IVX]{1,4}) ?$"  # of an item in a list: "2.1.", "1a."
_FIRST_LABEL, _LABEL_AFTER_COLON = re.compile(_LABEL), re.compile(f"[:;] {_LABEL}")
# These write "3. Mai" for the third of May.
_HAS_DOTTED_ORDINALS = re.compile("de|n[bno]|da|is|fi|et|lv|cs|sk|pl|sl|hr|bs|sr|hu|tr").fullmatch
_LOOK_BACK = 14


def goes_on(text: str, start: int, stop: int, following: str, language: str | None) -> bool:
    """Whether the sentence from `start` goes on after the full stop at `stop`.

    `following` is the next word, or the first mark of a placeholder.
    """

    def ends_in(pattern: re.Pattern[str]) -> bool:
        return pattern.search(text, max(0, stop - _LOOK_BACK), stop) is not None

    is_number = not following[0].isalpha()
    if _FIRST_LABEL.match(text, start, stop) or ends_in(_LABEL_AFTER_COLON):
        return True
    if ends_in(_ABBREVIATION) or (is_number and ends_in(_BEFORE_A_NUMBER)):
        return True
    if following == "Chr":  # v. Chr., n. Chr.
        return True
    if _is_opener(following):
        return False
    if language in (None, "de") and ends_in(_GERMAN_ABBREVIATION):
        return True
    if ends_in(_INITIAL):
        return is_number or len(following) == 1 or not ends_in(_NAMING_LETTER)
    return bool(language is None or _HAS_DOTTED_ORDINALS(language)) and ends_in(_ORDINAL)
