"""Decide which of a file's languages are the source and the target."""

from collections.abc import Sequence

from onmt_modular.errors import ModularError
from onmt_modular.formats.units import Languages
from onmt_modular.text.languages import base_language, same_language


class OtherLanguagesError(ModularError):
    """A file lacks the wanted languages. If it is one of several files, it is skipped."""


def best_language_match(wanted: str, present: Sequence[str], path: object) -> str | None:
    """Return the code in `present` that best matches the wanted language, if any does.

    `de` matches de-DE. `de-DE` prefers itself, then `de`, then another variant in its script.
    """
    by_spelling = {code.lower().replace("_", "-"): code for code in present}
    for exact in (wanted.lower().replace("_", "-"), base_language(wanted)):
        if exact in by_spelling:
            return by_spelling[exact]
    variants = [code for code in by_spelling.values() if same_language(code, wanted)]
    if len(variants) > 1:
        raise ModularError(f"{path} has both {' and '.join(variants)}. Name one as the language.")
    return variants[0] if variants else None


def is_reversed(stated: Languages, wanted: Languages, path: object) -> bool:
    """Return whether a file's direction is the reverse of the wanted one.

    An unknown language matches any. A file that fits neither way raises `OtherLanguagesError`.
    """

    def matches_wanted(languages: Languages) -> bool:
        return all(
            same_language(found, asked)
            for found, asked in zip(languages, wanted, strict=True)
            if found and asked
        )

    if matches_wanted(stated):
        return False
    if matches_wanted(stated[::-1]):
        return True
    found, asked = (" to ".join(code or "?" for code in each) for each in (stated, wanted))
    raise OtherLanguagesError(f"{path} translates {found}, but {asked} is wanted.")


def fill_in_languages(wanted: Languages, stated: Languages) -> Languages:
    """Fill in the languages that the user left open with those that a file states.

    The first file that states its languages thus decides for the later ones.
    """
    source, target = (base_language(code) if code else code for code in stated)
    if source == target:  # such as en-US to en-GB, where the regions matter
        source, target = stated
    return wanted[0] or source, wanted[1] or target
