"""Writing files without losing any: atomic writes, locks, and checks of outputs and of damage."""

from onmt_modular.storage.atomic import (
    atomic_folder,
    atomic_write,
    atomic_writes,
    remove_folder,
    scratch_folder,
    sync,
)
from onmt_modular.storage.contents import file_crc32, file_sha256, read_json
from onmt_modular.storage.locks import locked_folder
from onmt_modular.storage.paths import (
    StrPath,
    cache_folder,
    errors_naming,
    refuse_clashes,
    refuse_overwriting,
    without_home,
)

__all__ = [
    "StrPath",
    "atomic_folder",
    "atomic_write",
    "atomic_writes",
    "cache_folder",
    "errors_naming",
    "file_crc32",
    "file_sha256",
    "locked_folder",
    "read_json",
    "refuse_clashes",
    "refuse_overwriting",
    "remove_folder",
    "scratch_folder",
    "sync",
    "without_home",
]
