"""The self-check's calls. Each probe runs once the stock way and once recorded, and the results must be equal.

A probe runs when its operator is first used, so it finds its libraries imported.
"""

import hashlib
import importlib
import io
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
from PIL import Image

from ..lazy.fetch import current
from ..lazy.image import RecordedCore, adopt, core_of, image_of
from ..lazy.lookup_table import bytes_of
from ..lazy.tensor import RecordedTensor


def noise(length: int) -> bytes:
    return hashlib.shake_128(b"stoker").digest(length)


def _plain(mode: str, size: tuple[int, int] = (53, 38)) -> Image.Image:
    return image_of(core_of(noise(size[0] * size[1] * (1 if mode == "L" else 4)), mode, size))


def _images(size: tuple[int, int] = (53, 38), modes: tuple[str, ...] = ("RGB", "L")) -> list[Image.Image]:
    cores = [_plain(mode, size).im for mode in modes]
    images = [image_of(adopt(core, current.fetch) if current.fetch else core) for core in cores]
    for image in images:
        image.info["kept"] = True
    return images


def was_computed_by_stock(value: Any) -> bool:
    if isinstance(value, Image.Image):
        core: Any = value._im
        return type(core) is not RecordedCore or core.core is not None
    return isinstance(value, torch.Tensor) and not isinstance(value, RecordedTensor)


def describe(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tuple):
        return value
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), repr(value)[:6], bytes_of(value), type(value)
    pixels = value.tobytes()
    return pixels, value.mode, value.size, value.info, bool(value.readonly), getattr(value, "fp", None), type(value)


def _encoded(source: Any, format_: str, options: dict[str, Any]) -> io.BytesIO:
    # `Image.save` would import plugins that the script has not.
    source.encoderinfo, source.encoderconfig = options, ()
    file = io.BytesIO()
    Image.SAVE[format_](source, file, "")
    file.seek(0)
    return file


def _decoded(format_: str, *cases: tuple[str, dict[str, Any]]) -> list[Image.Image]:
    images: list[Image.Image] = []
    for mode, options in cases:
        image = Image.OPEN[format_][0](_encoded(_plain(mode), format_, options), "")
        image.load()
        images.append(image)
    return images


def _jpegs() -> list[bytes]:
    importlib.import_module("PIL.JpegImagePlugin")
    cases = [("L", {}), *(("RGB", {"subsampling": kind}) for kind in range(3))]
    return [
        _encoded(_plain(mode, (131, 117)), "JPEG", {"quality": 95, **options}).getvalue() for mode, options in cases
    ]


def _read_by_opencv() -> list[tuple[Any, ...]]:
    cv2, numpy = sys.modules["cv2"], sys.modules["numpy"]
    flags = {cv2.IMREAD_COLOR, getattr(cv2, "IMREAD_COLOR_RGB", cv2.IMREAD_COLOR)}
    arrays = [cv2.imdecode(numpy.frombuffer(file, numpy.uint8), each) for file in _jpegs() for each in flags]
    return [(it.tobytes(), it.shape, it.strides) for it in arrays]


def _read_by_torchvision() -> list[Any]:
    module = sys.modules["torchvision.io.image"]
    files = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in _jpegs()]
    modes = (module.ImageReadMode.UNCHANGED, module.ImageReadMode.RGB)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return [module.decode_image(file, mode) for file in files for mode in modes]


def _tensor_geometry() -> list[Any]:
    v2, results = sys.modules[_V2], []
    for tensor in (convert(image) for image in _images() for convert in (v2.to_image, v2.pil_to_tensor)):
        results += [v2.horizontal_flip(tensor), v2.vertical_flip(tensor), v2.resize(tensor, [21])]
        boxes = (3, 4, 30, 41, [24, 24]), (2, 0, 31, 53, [9, 70]), (0, 5, 38, 11, [60, 11]), (0, 0, 38, 53, [38, 4])
        results += [v2.horizontal_flip(v2.resized_crop(tensor, *box)) for box in boxes]
    return results


def _resize() -> list[Image.Image]:
    sizes = [(24, 24), (50, 9), (45, 21), (45, 22), (70, 37), (7, 60), (53, 20), (20, 38)]
    images = _images()
    whole = [image.resize(size, resample) for image in images for size in sizes for resample in Image.Resampling]
    return whole + [images[0].resize((20, 17), resample, (3.5, 2, 41, 30.25)) for resample in Image.Resampling]


def _affine() -> list[Image.Image]:
    matrices = [(0.9, 0.3, -2.5, -0.2, 1.1, 4), (1, 0, 7.3, 0, 1, -2), (1, 0.25, 0, 0, 1, 0)]
    return [
        image.transform((47, 41), Image.Transform.AFFINE, matrix, Image.Resampling(resample), fillcolor=fill)
        for image in _images()
        for matrix in matrices
        for resample, fill in ((0, None), (2, 77), (3, (9, 99, 199)[: len(image.mode)]))
    ]


def _each(module: str, name: str, *calls: tuple[Any, ...], modes: tuple[str, ...] = ("RGB", "L")) -> list[Any]:
    """Calls a library's function on each image with each set of arguments, if the library is imported."""
    function = getattr(sys.modules.get(module), name, None)
    return [function(image, *call) for image in _images(modes=modes) for call in calls] if function else []


def _enhance(kind: str) -> list[Image.Image]:
    enhancers = _each("PIL.ImageEnhance", kind, ())
    return [enhancer.enhance(factor) for enhancer in enhancers for factor in (0, 0.37, 1, 1.9, -0.2)]


def _filters(*filters: tuple[str, Any]) -> list[Image.Image]:
    module = sys.modules["PIL.ImageFilter"]
    return [image.filter(getattr(module, name)(*arguments)) for image in _images() for name, arguments in filters]


def _narrowed() -> list[Image.Image]:
    return [image.point(lambda value: 40 + value * value // 400) for image in _images()]


def _tensor_steps(step: Callable[[Any, Any, Any], Any]) -> list[Any]:
    """Takes `step` with each imported version of torchvision's functions, from each kind of float tensor."""
    v1, v2 = sys.modules[_V1], sys.modules.get(_V2)
    results = []
    for image in _images():
        results += [
            step(v1, v1.to_tensor(image), False),
            step(v1, v1.convert_image_dtype(v1.pil_to_tensor(image)), True),
        ]
        if v2 is not None:
            results += [step(v2, v2.to_dtype(v2.to_image(image), scale=True), inplace) for inplace in (False, True)]
    return results


def _normalize(functional: Any, tensor: Any, inplace: bool) -> Any:
    channels = tensor.shape[0]
    return functional.normalize(tensor, [0.485, 0.456, 0.406][:channels], [0.229, 0.224, 0.2][:channels], inplace) * 2


def _erase(functional: Any, tensor: Any, inplace: bool) -> Any:
    values = torch.arange(tensor.shape[0] * 35, dtype=torch.float32).view(-1, 5, 7)
    return functional.erase(functional.erase(tensor, 3, 4, 5, 7, values, inplace), 6, 9, 20, 2, values[:1, 1:2, :1])


def _crop_choices() -> list[Any]:
    """The only probe that draws random numbers, and it puts the generator back as it was."""
    v1, v2 = sys.modules["torchvision.transforms.transforms"], sys.modules.get("torchvision.transforms.v2._geometry")
    generator, results = torch.default_generator, []
    state = generator.get_state()
    try:
        generator.manual_seed(0)
        for size, scale, ratio in (((500, 375), (0.08, 1), (3 / 4, 4 / 3)), ((31, 900), (0.2, 0.9), (0.5, 3))):
            image = Image.new("1", size)
            results += [v1.RandomResizedCrop.get_params(image, scale, ratio) for _ in range(40)]
            if v2 is not None:
                results += [v2.RandomResizedCrop(8, scale, ratio).make_params([image]) for _ in range(40)]
        return [(results, bytes_of(generator.get_state()))]
    finally:
        generator.set_state(state)


def _resized_crops() -> list[Any]:
    mode = sys.modules[_V1].InterpolationMode
    return _each(_V1, "resized_crop", (3, 4, 30, 21, [16, 40], mode.BILINEAR), (-2, 9, 9, 50, (7, 7), mode.NEAREST))


_OPS = "PIL.ImageOps"
_PIL = "torchvision.transforms._functional_pil"
_V1 = "torchvision.transforms.functional"
_V2 = "torchvision.transforms.v2.functional"
_BLURS = (([5, 7], [1.3, 0.7]), ([9, 9], [0.1, 2.0]))

PROBES: dict[str, Callable[[], list[Any]]] = {
    "JPEG": lambda: _decoded("JPEG", ("L", {}), *(("RGB", {"subsampling": kind, "quality": 90}) for kind in range(3))),
    "PNG": lambda: _decoded("PNG", ("L", {}), ("RGB", {}), ("RGBA", {})),
    "WEBP": lambda: _decoded("WEBP", ("RGB", {}), ("RGBA", {}), ("RGB", {"lossless": True})),
    "OpenCV's JPEG": _read_by_opencv,
    "torchvision's JPEG": _read_by_torchvision,
    "tensor geometry": _tensor_geometry,
    "convert": lambda: [image.convert(mode) for image in _images() for mode in ("L", "RGB")],
    "crop": lambda: [image.crop(box) for image in _images() for box in ((3, 4, 30, 31), (-2, 5, 60, 44))],
    "flip": lambda: [image.transpose(method) for image in _images() for method in Image.Transpose],
    "resize": _resize,
    "affine": _affine,
    "pad": lambda: _each(_OPS, "expand", (3,), ((1, 2), 99), ((1, 2, 0, 4), 0x123456)),
    "pad from the edges": lambda: _each(
        _PIL, "pad", ([2, 60], 0, "reflect"), (3, 0, "edge"), ([1, 2, 3, 50], 0, "symmetric")
    ),
    "table": lambda: [image.point(lambda value: 300 - 2 * value) for image in _images()],
    "autocontrast": lambda: list(map(sys.modules[_OPS].autocontrast, _narrowed())),
    "equalize": lambda: list(map(sys.modules[_OPS].equalize, _narrowed())),
    "brightness": lambda: _enhance("Brightness"),
    "contrast": lambda: _enhance("Contrast"),
    "saturation": lambda: _enhance("Color"),
    "sharpness": lambda: _enhance("Sharpness"),
    "hue": lambda: _each(_PIL, "adjust_hue", (0.0,), (0.13,), (-0.41,), (0.5,), modes=("RGB",)),
    "grayscale": lambda: _each(_PIL, "to_grayscale", (3,)),
    "filter": lambda: _filters(("SMOOTH", ()), ("EMBOSS", ()), ("Kernel", ((3, 3), range(-2, 7)))),
    "box blur": lambda: _filters(("GaussianBlur", (0.3,)), ("GaussianBlur", (2,)), ("BoxBlur", ((1.5, 0),))),
    "Gaussian blur": lambda: _each(_V1, "gaussian_blur", *_BLURS) + _each(_V2, "gaussian_blur", *_BLURS),
    "random crop": _crop_choices,
    "resized crop": _resized_crops,
    "to tensor": lambda: _each(_V1, "to_tensor", ()) + _each(_V1, "pil_to_tensor", ()) + _each(_V2, "to_image", ()),
    "normalize": lambda: _tensor_steps(_normalize),
    "erase": lambda: _tensor_steps(_erase),
}
