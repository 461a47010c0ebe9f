"""Load a folder into CTranslate2, with the library that it needs on a GPU."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import ctranslate2

from onmt_modular.errors import ModularError
from onmt_modular.export.compute_types import compute_type

_CUBLAS_WHEEL = "nvidia-cublas-cu12"
_CUBLAS_FILES = ("libcublas.so.12", "cublas64_12.dll")


def load_translator(
    folder: Path, quantization: str, device: str, workers: int, threads: int
) -> ctranslate2.Translator:
    """Load a folder with `threads` for each of its `workers`, or say why that fails."""
    if device == "cuda":
        if not ctranslate2.get_cuda_device_count():
            raise ModularError(
                "CTranslate2 finds no CUDA GPU. Check NVIDIA's driver with `nvidia-smi`, "
                "or use the device `cpu`."
            )
        preload_cublas()

    def load() -> ctranslate2.Translator:
        translator = ctranslate2.Translator(
            str(folder),
            device,
            compute_type=compute_type(quantization, device),
            inter_threads=workers,
            intra_threads=threads,
        )
        if device == "cuda":  # cuBLAS is opened at the first product, so find out now if it fails
            translator.score_batch([["."]], [["."]])
        return translator

    try:
        # Loading sets OpenMP's threads for the thread that does it, and so for its torch.
        with ThreadPoolExecutor(1) as aside:
            return aside.submit(load).result()
    except (RuntimeError, ValueError, IndexError, MemoryError) as error:
        if any(name in str(error) for name in _CUBLAS_FILES):
            raise ModularError(
                f"On a GPU, CTranslate2 needs cuBLAS 12, whichever CUDA torch has: {error}. "
                f"Run `pip install {_CUBLAS_WHEEL}`."
            ) from None
        path = folder / "model.bin"
        raise ModularError(f"CTranslate2 cannot load {path} on {device}: {error}") from None


def preload_cublas() -> None:
    """Load cuBLAS 12 from NVIDIA's wheel, if that is installed.

    CTranslate2 asks the system's loader for the library by name. The loader does not search
    site-packages, but it does find what is loaded already. Else the system may have it.
    """
    with suppress(metadata.PackageNotFoundError, OSError):
        for file in metadata.files(_CUBLAS_WHEEL) or []:
            if file.name in _CUBLAS_FILES:
                ctypes.CDLL(str(file.locate()))
