"""Which of a file's languages are the source and the target."""

from collections.abc import Sequence

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories.units import Languages
from onmt_modular.text.languages import base_language, same_language


class OtherLanguagesError(ModularError):
    """A file lacks the wanted languages. Among several files, it is passed over."""


def fitting(wanted: str, present: Sequence[str], path: object) -> str | None:
    """`de` takes de-DE; `de-DE` takes itself, else `de`, else another variant in its script."""
    spelt = {code.lower().replace("_", "-"): code for code in present}
    for exact in (wanted.lower().replace("_", "-"), base_language(wanted)):
        if exact in spelt:
            return spelt[exact]
    variants = [code for code in spelt.values() if same_language(code, wanted)]
    if len(variants) > 1:
        raise ModularError(f"{path} has both {' and '.join(variants)}. Name one as the language.")
    return variants[0] if variants else None


def is_reversed(stated: Languages, wanted: Languages, path: object) -> bool:
    """For a file with one direction, which may be the other way round than wanted."""

    def suits(languages: Languages) -> bool:
        return all(
            not (a and b) or same_language(a, b) for a, b in zip(languages, wanted, strict=True)
        )

    if suits(stated):
        return False
    if suits(stated[::-1]):
        return True
    found, asked = (" to ".join(code or "?" for code in each) for each in (stated, wanted))
    raise OtherLanguagesError(f"{path} translates {found}, but {asked} is wanted.")


def completed(wanted: Languages, stated: Languages) -> Languages:
    """Where the user names no language, the first file that does holds for the later ones."""
    source, target = (code and base_language(code) for code in stated)
    if source == target:
        source, target = stated
    return wanted[0] or source, wanted[1] or target
