"""A direction of translation, and the names that backbones use for its languages."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from onmt_modular.errors import ModularError
from onmt_modular.text.language_tags import parse_tag


@dataclass(frozen=True)
class Direction:
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"

    def is_like(self, other: "Direction") -> bool:
        return same_language(self.source, other.source) and same_language(self.target, other.target)

    @property
    def short_name(self) -> str:
        return f"{base_language(self.source)}-{base_language(self.target)}"


def base_language(code: str) -> str:
    """`de` for `de-DE`, `DE_at` or `deu_Latn`."""
    language = code.replace("_", "-").split("-")[0].lower()
    if len(language) == 3:
        from babel.core import get_global

        language = get_global("language_aliases").get(language, language).split("_")[0]
    return language


def english_name(code: str) -> str:
    from babel import Locale

    name = Locale("en").languages.get(base_language(code))
    if name is None:
        raise ModularError(f"'{code}' is not a language code. Use one such as en, de or zh.")
    return str(name)


def language_in(heading: str, written_in: Iterable[str] = ()) -> str | None:
    """For de, DE, de-AT or German (Austria), but not a word such as No.

    A language's name may be in English, or in a language of `written_in`.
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
    """Of languages, and of scripts and regions."""
    from babel import Locale, localedata

    locale = Locale(written_in if localedata.exists(written_in) else "en")
    common = [item for item in locale.languages.items() if len(item[0].partition("_")[0]) == 2]
    variants = [*locale.scripts.items(), *locale.territories.items()]
    languages, others = (
        {name.casefold(): code for code, name in each} for each in (common, variants)
    )
    return languages, others


def task_prefix(direction: Direction) -> str:
    """How T5 is told what to do."""
    return f"translate {english_name(direction.source)} to {english_name(direction.target)}:"


def same_language(first: str, second: str) -> bool:
    """`zh` is `zh-TW` and `zho_Hans`, but those two are not each other."""
    if first == second:
        return True
    one, other = parse_tag(first), parse_tag(second)
    scripts = {one.implied_script, other.implied_script} - {None}
    return one.language == other.language and len(scripts) < 2


def language_token(code: str, tokens: Sequence[str], option: str, model: str) -> str:
    """A multilingual model's token for a language: `deu_Latn`, `>>deu<<` or `<2de>` for `de`."""
    names = {_bare(token): token for token in tokens}
    spelling = _bare(code).replace("-", "_")
    for name, token in names.items():
        if name.lower() == spelling.lower():
            return token
    wanted = parse_tag(spelling)
    fitting = [name for name in names if same_language(name, spelling)]
    if not (fitting or wanted.script or wanted.script_depends_on_region):
        fitting = [name for name in names if parse_tag(name).language == wanted.language]
    distances = {name: _distance(name, spelling) for name in fitting}
    nearest = [name for name in fitting if distances[name] == min(distances.values())]
    # Of synonyms the first is taken, since Marian lists its tokens by frequency.
    if len(set(map(parse_tag, nearest))) != 1:
        raise ModularError(
            f"{model} has no single language for `{option}: {code}`. "
            f"Set it to one of: {', '.join(fitting or sorted(names))}."
        )
    return names[nearest[0]]


def _bare(token: str) -> str:
    return token.removeprefix("<2").strip("_><")


def _distance(name: str, code: str) -> tuple[bool, ...]:
    """How a model's name for a language differs from a code, the gravest difference first."""
    offered, wanted = parse_tag(name), parse_tag(code)
    return (
        offered.likely_script != wanted.likely_script,
        offered.region != wanted.region,
        offered.region is not None,
        base_language(name) != base_language(code),
        (wanted.likely_script or "") not in name,
        not name.startswith(code.partition("_")[0].lower()),  # CLDR merges Twi with Akan
    )
