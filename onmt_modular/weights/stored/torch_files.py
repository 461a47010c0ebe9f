"""Read `.pt` and `.bin` files without letting them run code, on any version of torch."""

import io
import os
import pickle
import stat
import tarfile
import textwrap
import types
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from onmt_modular.errors import ModularError, require
from onmt_modular.limits import check_zip
from onmt_modular.storage import StrPath

# What `zipfile` raises, depending on which byte of an archive is wrong.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_LOAD_ERRORS = (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError)
_CHUNK_BYTES = 1 << 20
_MAX_REASON_LENGTH = 100  # characters; zipfile may quote a damaged header in full
_STORAGES = ("Float", "Half", "BFloat16", "Double", "Long", "Int", "Short", "Char", "Byte", "Bool")
_ALLOWED = {
    ("argparse", "Namespace"),
    ("builtins", "set"),
    ("__builtin__", "set"),
    ("collections", "OrderedDict"),
    ("torch", "Size"),
    ("torch._utils", "_rebuild_parameter"),
    ("torch._utils", "_rebuild_tensor_v2"),
    *(("torch", f"{kind}Storage") for kind in _STORAGES),
}


class _DataUnpickler(pickle.Unpickler):
    """An unpickler that builds only the plain data and tensors of an allow-list."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return super().find_class(module, name)


class _TensorSkippingUnpickler(_DataUnpickler):
    """An unpickler that gives None for each tensor, and so needs no torch."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("torch"):
            return lambda *arguments: None
        return super().find_class(module, name)

    def persistent_load(self, storage: Any) -> None:
        return None


def check_torch_file(path: StrPath) -> None:
    """Refuse a file that is missing, cut short, or not written by `torch.save`."""
    if not os.path.isfile(path):
        raise ModularError(f"The model {path} does not exist.")
    with open(path, "rb") as file, _reporting_damage(path):
        if file.read(1) != pickle.PROTO and not zipfile.is_zipfile(file):
            raise ModularError(f"{path} is not a checkpoint, or is cut short.")


def check_checksums(path: StrPath) -> None:
    """Refuse an archive with a wrong CRC, since `torch.load` does not look at them."""
    with _reporting_damage(path):
        if not zipfile.is_zipfile(path):  # the format before torch 1.6 has no checksums
            return
        check_zip(path)
        with zipfile.ZipFile(path) as archive:
            # `torch.serialization.set_crc32_options(False)` writes 0 for every CRC.
            members = archive.infolist()
            if not any(member.CRC for member in members):
                return
            for member in members:
                if member.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY and member.file_size:
                    raise zipfile.BadZipFile("torch would skip a file that is marked as a folder")
                with archive.open(member) as file:
                    while file.read(_CHUNK_BYTES):
                        pass


@contextmanager
def open_pickle(path: StrPath) -> Iterator[IO[bytes]]:
    """Open the member of a torch archive that holds everything but the tensors' values."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        if not names:
            raise zipfile.BadZipFile("it holds no data.pkl")
        with archive.open(names[0]) as file:
            yield file


def load_without_tensors(path: StrPath) -> Any:
    """Load a torch archive with None for each tensor, which is quick at any size."""
    with _reporting_damage(path):
        check_zip(path)
        with open_pickle(path) as file:
            pickled = file.read()
    try:
        return _TensorSkippingUnpickler(io.BytesIO(pickled)).load()
    except _LOAD_ERRORS as error:
        raise ModularError(f"{path} cannot be loaded: {error}") from None


def load_tensors(path: StrPath) -> Any:
    """Load a file of `torch.save` on the CPU, once its checksums are verified."""
    require("torch", f"Reading {path}")
    import torch

    check_checksums(path)
    data_only: Any = types.ModuleType("data_only")
    data_only.Unpickler = _DataUnpickler
    data_only.load = lambda file, **options: _DataUnpickler(file, **options).load()
    # torch opens these two kinds of archive by other routes than the unpickler.
    if tarfile.is_tarfile(path) or _is_torchscript(path):
        raise ModularError(f"{path} is a TorchScript or tar archive, not a file of weights.")
    try:
        return torch.load(path, map_location="cpu", pickle_module=data_only, weights_only=False)
    except _LOAD_ERRORS as error:
        raise ModularError(f"{path} cannot be loaded: {error}") from None


@contextmanager
def _reporting_damage(path: StrPath) -> Iterator[None]:
    """Turn the errors of a damaged archive into one message."""
    try:
        yield
    except PermissionError:
        raise
    except ZIP_ERRORS as error:
        reason = textwrap.shorten(str(error), _MAX_REASON_LENGTH) or "it ends too early"
        raise ModularError(
            f"{path} is damaged ({reason}). Copy or download it again, or use another checkpoint."
        ) from None


def _is_torchscript(path: StrPath) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("constants.pkl") for name in archive.namelist())
