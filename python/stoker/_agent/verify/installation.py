"""Describes what decides the results of stock code, so that nothing is remembered across a change of it."""

import functools
import os
import re
import sys
from collections.abc import Iterable

import torch

from ... import _native

# The libraries that compute, and the codecs and mathematics under them. Builds of one version can differ.
_BINARIES = re.compile(
    r"/(PIL|torch/lib|torchvision|cv2|numpy/_?core|(pillow|torchvision|opencv)[^/]*\.libs)/[^/]*$"
    r"|/lib(jpeg|turbojpeg|png|webp|sharpyuv|z[.-]|m[.-]|mvec|mkl|dnnl|sleef|torch|c10|opencv|gomp|iomp)[^/]*$"
)
# Those under any library that computes with NumPy or torch. Which others are loaded depends on the script's imports.
_NUMERICAL_BINARIES = (
    r"/(libtorch_cpu|libc10\.|_multiarray_umath|libm[.-]|libmvec|libmkl|libopenblas)[^/]*$|/numpy\.libs/"
)
_JPEG_BINARIES = re.compile(r"/(_imaging\.|libjpeg)[^/]*$")
_MODULES = (
    *(f"PIL.{name}" for name in ("Image", "ImageEnhance", "ImageFilter", "ImageOps")),
    *(f"torchvision.transforms.{name}" for name in ("functional", "_functional_pil", "_functional_tensor", "v2")),
    *("transformers.image_processing_backends", "ultralytics.data.augment"),
)
# Each makes a library choose other code.
_VARIABLES = ("ATEN_CPU", "DNNL_", "ONEDNN_", "MKL_CBWR", "MKL_ENABLE", "JSIMD_", "OPENCV_", "GLIBC_TUN", "LD_PRE")
# Of `/proc/cpuinfo`, on x86 and on Arm.
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "stepping", "flags", "Features", "CPU implementer", "CPU part")


def _describe_cpu() -> list[str]:
    if not os.access("/proc/cpuinfo", os.R_OK):
        return []
    with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        return [line for line in iter(lambda: file.readline().strip(), "") if line.startswith(_CPU_FIELDS)]


# Read before any worker is forked, since some kernels are slow to give it.
_CPU = _describe_cpu()


@functools.cache
def _describe_file(path: str) -> tuple[object, ...]:
    status = os.stat(path) if os.path.exists(path) else None
    return (path, status.st_size, status.st_mtime_ns, status.st_ino) if status else (path,)


def versions() -> str:
    names = {"Pillow": "PIL", "torch": "torch.version", "torchvision": "torchvision.version", "OpenCV": "cv2"}
    loaded = {name: sys.modules[module] for name, module in names.items() if module in sys.modules}
    return ", ".join(f"{name} {module.__version__}" for name, module in loaded.items())


@functools.lru_cache(maxsize=1)
def _binaries(_loaded: int) -> list[str]:
    return sorted(filter(_BINARIES.search, _native.library_paths()))


def everything() -> str:
    """The CPU, and the libraries that are loaded."""
    sources = filter(None, (getattr(sys.modules.get(name), "__file__", None) for name in _MODULES))
    files = [_describe_file(path) for path in (_native.__file__, *_binaries(_native.libraries_loaded()), *sources)]
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    return ascii((_CPU, torch._C._get_cpu_capability(), variables, sys.version, versions(), files))


def of_library(files: Iterable[str], binaries: str) -> str:
    """The CPU, some files, and the loaded libraries whose paths match a pattern, with those under NumPy and torch."""
    pattern = re.compile("|".join(filter(None, (_NUMERICAL_BINARIES, binaries))))
    paths = (_native.__file__, *files, *sorted(filter(pattern.search, _native.library_paths())))
    variables = sorted(
        item for item in os.environ.items() if item[0].startswith((*_VARIABLES, "NPY_", "OPENBLAS_CORE"))
    )
    return ascii((_CPU, torch._C._get_cpu_capability(), variables, sys.version, list(map(_describe_file, paths))))


def jpeg_decoder() -> str:
    """Pillow's."""
    files = [_describe_file(path) for path in _binaries(_native.libraries_loaded()) if _JPEG_BINARIES.search(path)]
    return ascii((getattr(sys.modules.get("PIL"), "__version__", None), files))
