"""Writing files without losing any: atomic writes, locks, and checks of outputs and of damage."""

from onmt_modular.storage.atomic import (
    blamed_on,
    remove_folder,
    scratch_folder,
    sole_writer,
    sync,
    whole_file,
    whole_files,
    whole_folder,
)
from onmt_modular.storage.contents import file_crc32, file_sha256, read_json
from onmt_modular.storage.paths import (
    StrPath,
    cache_folder,
    refuse_clashes,
    refuse_overwriting,
    without_home,
)

__all__ = [
    "StrPath",
    "blamed_on",
    "cache_folder",
    "file_crc32",
    "file_sha256",
    "read_json",
    "refuse_clashes",
    "refuse_overwriting",
    "remove_folder",
    "scratch_folder",
    "sole_writer",
    "sync",
    "whole_file",
    "whole_files",
    "whole_folder",
    "without_home",
]
