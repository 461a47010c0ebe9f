"""Checksums of files, and reading JSON that may be damaged."""

import hashlib
import json
from pathlib import Path
from typing import Any

from isal import isal_zlib

from onmt_modular.errors import ModularError
from onmt_modular.storage.paths import StrPath

# A block of this size stays in the processor's cache between the read and the checksum.
_BLOCK_BYTES = 256 << 10


def file_sha256(path: StrPath) -> str:
    """Return a file's SHA-256 in hexadecimal."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_crc32(path: StrPath) -> int:
    """Return a file's CRC-32. It detects accidents only, but is fast enough for every start."""
    checksum = 0
    buffer = memoryview(bytearray(_BLOCK_BYTES))
    with open(path, "rb", buffering=0) as file:
        while size := file.readinto(buffer):
            checksum = isal_zlib.crc32(buffer[:size], checksum)
    return checksum


def read_json(path: Path) -> Any:
    """Parse a JSON file. If it is missing or damaged, the error names it."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ModularError(f"{path} is missing.") from None
    except RecursionError:
        raise ModularError(f"{path} is damaged (it is nested too deeply).") from None
    except ValueError as error:
        raise ModularError(f"{path} is damaged ({error}).") from None
