"""Translation directions, language names, and the language tokens of multilingual models."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from onmt_modular.errors import ModularError
from onmt_modular.text.language_tags import parse_tag


@dataclass(frozen=True)
class Direction:
    """A source and a target language, by their codes."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"

    def is_like(self, other: "Direction") -> bool:
        """Return whether both directions have the same languages, however the codes are spelt."""
        return same_language(self.source, other.source) and same_language(self.target, other.target)

    @property
    def short_name(self) -> str:
        """The direction without scripts or regions, such as `en-de`."""
        return f"{base_language(self.source)}-{base_language(self.target)}"


def base_language(code: str) -> str:
    """Return a code's language alone: `de` for `de-DE`, `DE_at` or `deu_Latn`."""
    language = code.replace("_", "-").split("-")[0].lower()
    if len(language) == 3:
        from babel.core import get_global

        language = get_global("language_aliases").get(language, language).split("_")[0]
    return language


def english_name(code: str) -> str:
    """Return a language's name in English: German for `de-AT`."""
    from babel import Locale

    name = Locale("en").languages.get(base_language(code))
    if name is None:
        raise ModularError(f"'{code}' is not a language code. Use one such as en, de or zh.")
    return str(name)


def language_in(heading: str, written_in: Iterable[str] = ()) -> str | None:
    """Return the code of the language that a heading names, or None if it names none.

    de, DE, de-AT and German (Austria) name a language, but a word such as "No" does not. A name may
    be in English, or in a language of `written_in`.
    """
    from babel import Locale

    if re.fullmatch(r"([a-z]{2}|[A-Z]{2})([-_]\w{2,4}){0,2}", heading):
        return heading if base_language(heading) in Locale("en").languages else None
    name, _, variant = (part.strip(" )") for part in heading.casefold().partition("("))
    for locale in ["en", *map(base_language, written_in)]:
        languages, variants = _codes_by_name(locale)
        if name in languages:
            return "-".join(filter(None, [languages[name], variants.get(variant)]))
    return None


@cache
def _codes_by_name(written_in: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return two maps from names in a language to codes: for languages, and for their variants."""
    from babel import Locale, localedata

    locale = Locale(written_in if localedata.exists(written_in) else "en")
    languages = {
        name.casefold(): code
        for code, name in locale.languages.items()
        if len(code.partition("_")[0]) == 2  # rarer languages have names that are ordinary words
    }
    scripts_and_regions = [*locale.scripts.items(), *locale.territories.items()]
    return languages, {name.casefold(): code for code, name in scripts_and_regions}


def task_prefix(direction: Direction) -> str:
    """Return T5's prompt for a direction."""
    return f"translate {english_name(direction.source)} to {english_name(direction.target)}:"


def same_language(first: str, second: str) -> bool:
    """Return whether two codes name one language, in scripts that do not conflict.

    `zh` matches both `zh-TW` and `zho_Hans`, but those two do not match each other.
    """
    if first == second:
        return True
    one, other = parse_tag(first), parse_tag(second)
    scripts = {one.implied_script, other.implied_script} - {None}
    return one.language == other.language and len(scripts) < 2


def language_token(code: str, tokens: Sequence[str], option: str, model: str) -> str:
    """Return a multilingual model's token for a language: `deu_Latn`, `>>deu<<` or `<2de>`.

    `option` and `model` are named in the error if no single token fits.
    """
    names = {_code_in_token(token): token for token in tokens}
    spelling = _code_in_token(code).replace("-", "_")
    for name, token in names.items():
        if name.lower() == spelling.lower():
            return token
    wanted = parse_tag(spelling)
    candidates = [name for name in names if same_language(name, spelling)]
    if not (candidates or wanted.script or wanted.script_depends_on_region):
        candidates = [name for name in names if parse_tag(name).language == wanted.language]
    distances = {name: _distance(name, spelling) for name in candidates}
    nearest = [name for name in candidates if distances[name] == min(distances.values())]
    # Of synonyms the first is taken, since Marian lists its tokens by frequency.
    if len(set(map(parse_tag, nearest))) != 1:
        raise ModularError(
            f"{model} has no single language for `{option}: {code}`. "
            f"Set it to one of: {', '.join(candidates or sorted(names))}."
        )
    return names[nearest[0]]


def _code_in_token(token: str) -> str:
    return token.removeprefix("<2").strip("_><")


def _distance(name: str, code: str) -> tuple[bool, ...]:
    """Return how a model's language code differs from the wanted one, gravest difference first."""
    offered, wanted = parse_tag(name), parse_tag(code)
    return (
        offered.likely_script != wanted.likely_script,
        offered.region != wanted.region,
        offered.region is not None,
        base_language(name) != base_language(code),
        (wanted.likely_script or "") not in name,
        not name.startswith(code.partition("_")[0].lower()),  # CLDR merges Twi with Akan
    )
