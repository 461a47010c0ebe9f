"""Parse language codes into language, script and region, resolving synonyms by CLDR's data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

# Codes in published models for which CLDR has no alias.
_ALIASES = {
    "pob": "pt_BR",  # OPUS
    "zhs": "zh_Hans",
    "zht": "zh_Hant",
    "ns": "nso",  # M2M100
    "pbt": "ps",  # NLLB's only member of subtag of these macrolanguages
    "quy": "qu",
    "fuv": "ff",
    "taq": "tmh",
    "no": "nb",  # unmarked Norwegian is Bokmål
    "nor": "nb",
}
# In this script, these macrolanguages are written by a member with a code of its own.
_MEMBERS_BY_SCRIPT = {("ku", "Arab"): "ckb", ("az", "Arab"): "azb"}
_SCRIPT_SYNONYMS = {"Hang": "Kore"}
GETTEXT_SCRIPTS = {"latin": "Latn", "cyrillic": "Cyrl"}


@dataclass(frozen=True)
class LanguageTag:
    """A parsed language code. Its script and region are None unless the code gives them."""

    language: str
    script: str | None = None
    region: str | None = None

    @property
    def implied_script(self) -> str | None:
        """The script that the tag names, or that its region implies. None if it has neither."""
        return self.likely_script if self.script or self.region else None

    @property
    def likely_script(self) -> str | None:
        """The script that the tag names, or else the usual one for its language and region."""
        if self.script:
            return self.script
        likely = _cldr("likely_subtags")  # its values are such as zh_Hans_CN
        full = likely.get(f"{self.language}_{self.region}") or likely.get(self.language)
        return full.split("_")[1] if full else None

    @property
    def script_depends_on_region(self) -> bool:
        """Whether the language is written in different scripts in different regions.

        CLDR lists a language's regions only where they imply another script.
        """
        regional = re.compile(f"{re.escape(self.language)}_[A-Z]{{2}}")
        return any(map(regional.fullmatch, _cldr("likely_subtags")))


@cache
def parse_tag(code: str) -> LanguageTag:
    """Parse a code as BCP 47, gettext or a model spells it: `pt-BR`, `sr@latin`, `pob`."""
    locale, _, modifier = code.lower().partition("@")
    language, *subtags = re.split("[-_]", locale.partition(".")[0])
    alias = _ALIASES.get(language) or _cldr("language_aliases").get(language, language)
    language, *implied = alias.split("_")
    subtags += implied
    scripts = (subtag.title() for subtag in subtags if re.fullmatch("[A-Za-z]{4}", subtag))
    script = GETTEXT_SCRIPTS.get(modifier) or next(scripts, None)
    regions = (subtag.upper() for subtag in subtags if re.fullmatch(r"[A-Za-z]{2}|\d{3}", subtag))
    region = next((subtag for subtag in regions if subtag != "XX"), None)  # mBART's "anywhere"
    tag = LanguageTag(language, _SCRIPT_SYNONYMS.get(script or "", script), region)
    member = _MEMBERS_BY_SCRIPT.get((language, tag.implied_script or ""))
    return LanguageTag(member, tag.script, region) if member else tag


def _cldr(table: Literal["language_aliases", "likely_subtags"]) -> Mapping[str, str]:
    from babel.core import get_global

    return get_global(table)
