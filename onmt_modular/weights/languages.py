"""A direction of translation, and the names that backbones use for its languages."""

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
    """`de` for `de-DE` or `DE_at`."""
    return code.replace("_", "-").split("-")[0].lower()


def english_name(code: str) -> str:
    from babel import Locale

    name = Locale("en").languages.get(base_language(code))
    if name is None:
        raise ModularError(f"'{code}' is not a language code. Use one such as en, de or zh.")
    return str(name)
