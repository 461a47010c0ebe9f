"""The files that show what a domain is like."""

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories import Languages, Paths, one_side
from onmt_modular.storage import StrPath


def like_files(
    like_src: Paths | None, like_tgt: Paths | None, languages: Languages
) -> dict[int, StrPath]:
    """By side: 0 is the source."""
    named = enumerate((like_src, like_tgt))
    files = {side: one_side(path, side, languages) for side, path in named if path is not None}
    if not files:
        raise ModularError("Name a file of the domain's text, as `like_src` or `like_tgt`.")
    return files
