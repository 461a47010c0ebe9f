"""gettext's PO."""

import io
from collections.abc import Iterator

from babel.messages.pofile import PoFileError, read_po

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath
from onmt_modular.text.lines import Pair, read_text
from onmt_modular.text.memories import Languages
from onmt_modular.text.memories.sides import is_reversed


def pairs(path: StrPath, languages: Languages, encoding: str) -> Iterator[Pair]:
    """Fuzzy, obsolete and untranslated entries are left out. A plural gives a second pair."""
    try:
        catalog = read_po(io.StringIO("".join(read_text(path, encoding))), abort_invalid=True)
    except (PoFileError, ValueError) as error:
        raise ModularError(f"{path} is not a valid PO file: {error}.") from None
    written = (catalog.locale_identifier or "").partition("@")[0]
    swap = is_reversed((None, written or None), languages, path)
    for message in catalog:
        forms = (
            each if isinstance(each, tuple | list) else [each]
            for each in (message.id, message.string)
        )
        for source, target in zip(*forms, strict=False):
            if source and target and not message.fuzzy:
                yield (target, source) if swap else (source, target)
