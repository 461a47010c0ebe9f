"""Choose the arithmetic in which CTranslate2 runs a folder."""

import ctranslate2


def compute_type(quantization: str, device: str) -> str:
    """Return the folder's own quantization, or the nearest with float32 that the device has.

    CTranslate2's own fallback on a GPU is float16, in which a model may overflow unnoticed.
    """
    supported = ctranslate2.get_supported_compute_types(device)
    if quantization in supported or quantization == "default":  # "default": another tool's folder
        return quantization
    if quantization.startswith("int") and "int8_float32" in supported:
        return "int8_float32"
    return "float32"
