"""Messages that say why CUDA does not work, and how to fix it."""

import ctypes
import re
import sys

MISSING_LIBRARIES_MESSAGE = "the CUDA 13 and cuDNN 9 libraries did not load; install the cuda extra"
_OLD_DRIVER_MESSAGE = "the NVIDIA driver is too old for CUDA 13; update it to release 580 or later"
_MIN_DRIVER_VERSION = 13000
_MESSAGE_BY_PATTERN = {
    r"driver version is insufficient|failure 35\b|InsufficientDriver": _OLD_DRIVER_MESSAGE,
    r"no CUDA-capable device|failure 100\b": "no NVIDIA GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES",
    r"out of memory|failed to allocate|ALLOC_FAILED": "the GPU's memory is full; close other programs that use it",
    r"no kernel image|ARCH_MISMATCH": "this GPU is too old for CUDA 13, which needs a Turing card or a later one",
    r"busy or unavailable": "another program holds the GPU for itself; close it",
    r"cudnn.*(unavailable|not found|cannot open|load)|(load|open).*cudnn": (
        "cuDNN 9 is missing; install the cuda extra"
    ),
    r"cannot open shared object|LoadLibrary failed|failed to load": MISSING_LIBRARIES_MESSAGE,
}


def get_driver_error() -> str | None:
    """Return why the NVIDIA driver rules out CUDA, or None. Trying CUDA without a driver is slow."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver was found"
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return _OLD_DRIVER_MESSAGE if version.value < _MIN_DRIVER_VERSION else None


def describe_cuda_error(error: Exception) -> str:
    """Return the cause of an ONNX Runtime ``error`` and its remedy, as a phrase without the C++ signature."""
    text = " ".join(str(error).split())
    for pattern, cause in _MESSAGE_BY_PATTERN.items():
        if re.search(pattern, text, re.IGNORECASE):
            return cause
    failure = re.search(r"\w+ failure -?\d+: [^;]+", text)
    return f"the GPU failed ({(failure[0] if failure else text[-200:]).strip()}); update the NVIDIA driver"
