"""A direction of translation, and the names that backbones use for its languages."""

from collections.abc import Sequence
from dataclasses import dataclass

from onmt_modular.errors import ModularError


@dataclass(frozen=True)
class Direction:
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"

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


def language_token(code: str, tokens: Sequence[str], option: str, model: str) -> str:
    """A multilingual model's token for a language: `deu_Latn`, `de_DE` or `__de__` for `de`."""
    names = {token.strip("_><"): token for token in tokens}
    if code in names:
        return names[code]
    fitting = [name for name in names if base_language(name) == base_language(code)]
    if len(fitting) > 1:
        from babel.core import get_global

        # Such as zh_Hans_CN for zh.
        likely, tag = get_global("likely_subtags"), code.replace("-", "_")
        usual = [] if "_" in tag else likely.get(base_language(code), "").split("_")[1:]
        wanted = {*likely.get(tag, tag).split("_")[1:], *usual}
        fitting = [name for name in fitting if wanted.issuperset(name.split("_")[1:])] or fitting
    if len(fitting) != 1:
        raise ModularError(
            f"{model} has no single language for `{option}: {code}`. "
            f"Set it to one of: {', '.join(fitting or names)}."
        )
    return names[fitting[0]]
