"""Loading CTranslate2 for a GPU, as far as that can be tested without one."""

import _ctypes
import os
import shutil
import subprocess
import sys
from unittest import mock

import ctranslate2
import pytest

from onmt_modular import ModularError
from onmt_modular.engines.ct2_loading import load_translator
from onmt_modular.export.compute_types import compute_type

OLD_GPU = {"float32", "float16"}
TURING = OLD_GPU | {"int8", "int8_float32", "int8_float16"}


@pytest.fixture
def gpu(monkeypatch):
    """A mock of CTranslate2's translator on a GPU."""
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(ctranslate2, "get_supported_compute_types", lambda device: OLD_GPU)
    monkeypatch.setattr(ctranslate2, "Translator", mock.Mock())
    return ctranslate2.Translator


@pytest.mark.parametrize(
    ("quantization", "supported", "expected"),
    [
        ("int8", TURING, "int8"),
        ("float16", TURING, "float16"),
        ("bfloat16", TURING, "float32"),
        ("int8_bfloat16", TURING, "int8_float32"),
        ("int8", OLD_GPU, "float32"),
        ("int16", OLD_GPU, "float32"),
        ("default", OLD_GPU, "default"),
    ],
)
def test_float16_is_used_only_when_asked_for(monkeypatch, quantization, supported, expected):
    monkeypatch.setattr(ctranslate2, "get_supported_compute_types", lambda device: supported)
    assert compute_type(quantization, "cuda") == expected


def test_a_gpu_without_int8_is_told_to_use_float32(gpu, tmp_path):
    load_translator(tmp_path, "int8", "cuda", 1, 1)
    assert gpu.call_args.kwargs["compute_type"] == "float32"


def test_missing_cublas_says_what_to_install(gpu, tmp_path):
    failure = RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
    gpu.return_value.score_batch.side_effect = failure
    with pytest.raises(ModularError, match="pip install nvidia-cublas-cu12"):
        load_translator(tmp_path, "int8", "cuda", 1, 1)


def test_a_missing_gpu_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 0)
    with pytest.raises(ModularError, match="no CUDA GPU"):
        load_translator(tmp_path, "int8", "cuda", 1, 1)


@pytest.mark.skipif(
    sys.platform != "linux" or not hasattr(_ctypes, "__file__"), reason="needs a Linux library"
)
def test_the_wheels_library_is_loaded(tmp_path):
    library = tmp_path / "nvidia/cublas/lib/libcublas.so.12"
    library.parent.mkdir(parents=True)
    shutil.copy(_ctypes.__file__, library)  # any shared library will do
    record = tmp_path / "nvidia_cublas_cu12-12.0.dist-info/RECORD"
    record.parent.mkdir()
    record.write_text(f"{library.relative_to(tmp_path)},,\n")
    code = "from onmt_modular.engines.ct2_loading import preload_cublas; preload_cublas(); "
    code += "print(open('/proc/self/maps').read())"
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    maps = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": search_path}, text=True
    )
    assert str(library) in maps
