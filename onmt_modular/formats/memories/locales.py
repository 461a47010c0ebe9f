"""Choose the gettext catalogs of a locale tree that have the wanted languages."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.formats import po
from onmt_modular.formats.direction import best_language_match
from onmt_modular.formats.units import Languages
from onmt_modular.text.languages import base_language, same_language

_MESSAGES = "LC_MESSAGES"
_MSGID_LANGUAGE = "en"  # gettext's convention, unless a header says otherwise


def choose_catalogs(
    catalogs: Sequence[str], wanted: Languages, encoding: str, name: str
) -> dict[str, Languages]:
    """Return the catalogs to read, each with the languages of its msgids and translations."""
    stated = {file: _languages_if_wanted(file, wanted, encoding) for file in catalogs}
    present = {base_language(language) for _, language in stated.values() if language}
    language = None
    if len(present) > 1:
        msgids = next((source for source, _ in stated.values() if source), None)
        language = _translated_language(wanted, present, msgids or _MSGID_LANGUAGE, name)
    elif present:
        language = next((code for code in wanted if code and base_language(code) in present), None)
    if language is None:
        return stated

    # `de` and `de_CH` of one application compete; `de_DE` of another one does not.
    variants: dict[str, dict[str, str]] = defaultdict(dict)
    for file, (_, code) in stated.items():
        if code and same_language(code, language):
            variants[_path_language(file)[1]][file] = code
    chosen = {file for file, (_, code) in stated.items() if not code and len(present) == 1}
    for codes in variants.values():
        best = best_language_match(language, list(codes.values()), name)
        chosen.update(file for file, code in codes.items() if code == best)
    return {file: stated[file] for file in chosen}


def _translated_language(wanted: Languages, present: set[str], msgids: str, name: str) -> str:
    """Return which of the wanted languages is that of the translations."""
    others = [code for code in wanted if code and not same_language(code, msgids)]
    if not others and all(wanted):  # such as en to en-GB
        return max(filter(None, wanted), key=len)
    found = [code for code in others if base_language(code) in present]
    if len(found) == 1 and (len(others) == 1 or base_language(msgids) not in present):
        return found[0]
    listed = ", ".join(sorted(present))
    if len(others) == 2:
        raise ModularError(
            f"{name} has catalogs from {msgids} into {listed}, but {others[0]} to {others[1]} is "
            f"wanted. If their msgids are not {msgids}, name only the catalogs of one language."
        )
    raise ModularError(
        f"{name} has catalogs for {listed}. Set `src_lang` and `tgt_lang` to {msgids} and one of "
        "those."
    )


def languages_by_folder(file: str, encoding: str) -> Languages | None:
    """Return the languages of a catalog in LC_MESSAGES, where the header may be a stale copy."""
    return _catalog_languages(file, encoding) if Path(file).parent.name == _MESSAGES else None


def _languages_if_wanted(file: str, wanted: Languages, encoding: str) -> Languages:
    """Return a catalog's languages, without opening it if its folder names an unwanted one.

    A broken catalog of another language must not stop the run.
    """
    in_path = _path_language(file)[0] if Path(file).parent.name == _MESSAGES else None
    if in_path and not any(same_language(in_path, code) for code in wanted if code):
        return None, in_path
    return _catalog_languages(file, encoding)


def _catalog_languages(file: str, encoding: str) -> Languages:
    """Return a catalog's languages, from its path and its header."""
    in_path = _path_language(file)[0]
    source, target = po.stated_languages(file, encoding)
    if in_path and Path(file).parent.name == _MESSAGES:  # gettext goes by this folder alone
        return source, in_path
    if in_path and (target is None or same_language(in_path, target)):
        return source, max(in_path, target or "", key=len)  # the more specific code
    return source, target


def _path_language(file: str) -> tuple[str | None, str]:
    """Return the language in de/LC_MESSAGES/a.po, a.de.po or de/a.po, and the path without it."""
    path = Path(file).absolute()
    if path.parent.name == _MESSAGES:
        folder = path.parent.parent
        return po.locale_code(folder.name, is_certain=True), str(folder.parent / "*" / path.name)
    domain, _, last = path.name[: path.name.lower().rindex(".po")].rpartition(".")
    if code := po.locale_code(last):
        return code, str(path.with_name(f"{domain}.*"))
    if code := po.locale_code(path.parent.name):
        return code, str(path.parent.parent / "*" / path.name)
    return None, file
