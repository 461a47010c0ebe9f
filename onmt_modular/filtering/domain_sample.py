"""The files that show what a domain is like: `like_src` and `like_tgt`."""

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories import Languages, Paths, one_side
from onmt_modular.storage import StrPath


def domain_sample_files(
    like_src: Paths | None, like_tgt: Paths | None, languages: Languages
) -> dict[int, StrPath]:
    """Return the file to read for each side that has a sample: 0 is the source, 1 the target."""
    files = {
        side: one_side(paths, side, languages)
        for side, paths in enumerate((like_src, like_tgt))
        if paths is not None
    }
    if not files:
        raise ModularError("Name a file of the domain's text, as `like_src` or `like_tgt`.")
    return files
