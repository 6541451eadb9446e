"""What Ultralytics' modules have in place of `cv2`, `np` and `torch`, which would refuse a proxy or compute it.

Each passes everything on to the real module, but for the calls on a proxy that it can record.
"""

import sys
import threading
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ...lazy.array import OPERATOR, RecordedArray
from ...lazy.array_proxy import ArrayProxy, call_on_arrays, is_proxy
from ...patching import Function
from ...verify.reachable_code import LibraryCode
from ..opencv import border, hsv, resize, warp

_AGENT = __name__.rsplit(".", 3)[0] + "."
CODE = LibraryCode(("ultralytics",), uses=("cv2", "PIL"), follows_classes=False)
# Takes the arguments of the module's function, and gives None or raises TypeError to refuse them.
Recorder = Callable[..., Any]
# By a substitute's id: the real module, its recorders, and the substitute itself, so that the id is not used again.
_modules: dict[int, tuple[ModuleType, dict[str, Recorder], ModuleType]] = {}


class _Thread(threading.local):
    # What stands for `random` and `np.random`, by the name of the module, while the self-check runs.
    generators: dict[str, Any] | None = None


thread = _Thread()


class _Substitute(ModuleType):
    """It reads each name anew, so that it follows a script's patches."""

    def __getattribute__(self, name: str) -> Any:
        module, recorders, _ = _modules[id(self)]
        if thread.generators is not None:
            module = thread.generators.get(module.__name__, module)
        value = getattr(module, name)
        if name in recorders:
            return _recording(value, recorders[name]) if _is_stock(value) else _computing(value)
        # NumPy's own functions know what to do with a proxy.
        is_foreign = recorders and module is not np and type(value) in (BuiltinFunctionType, FunctionType)
        return _computing(value) if is_foreign else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_modules[id(self)][0], name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_modules[id(self)][0], name)


def _is_stock(function: Any) -> bool:
    """The agent's own hooks count as what they wrap."""
    while _module_of(function).startswith(_AGENT):
        function = function.__wrapped__
    return type(function) is BuiltinFunctionType or _module_of(function).startswith("numpy.")


def _module_of(function: Any) -> str:
    return str(getattr(function, "__globals__", {}).get("__name__"))


def _computing(function: Function) -> Function:
    return lambda *arguments, **keywords: call_on_arrays(function, arguments, keywords)


def _recording(function: Function, record: Recorder) -> Function:
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            result = record(*arguments, **keywords)
        except TypeError:
            result = None
        return call_on_arrays(function, arguments, keywords) if result is None else result

    return call


def substitute(owner: ModuleType, name: str, library: str, recorders: dict[str, Recorder]) -> bool:
    """Replaces the global `name` of `owner`, if that is the `library`, and says whether it is replaced."""
    module: Any = vars(owner).get(name)
    if type(module) is not _Substitute and module is not None:
        if library not in sys.modules or module is not sys.modules[library]:
            return False
        replacement = _Substitute(library)
        _modules[id(replacement)] = module, recorders, replacement
        setattr(owner, name, replacement)
    return True


def is_called_from(runner: Function, *modules: str) -> bool:
    """Whether only code of these modules lies between `runner` and here. Other code must not be given a proxy."""
    frame: Any = sys._getframe(1)
    while frame.f_globals.get("__name__", "").startswith(_AGENT) and frame.f_back is not None:
        frame = frame.f_back
    while frame is not None and frame.f_globals.get("__name__") in modules:
        frame = frame.f_back
    return frame is not None and frame.f_code is runner.__code__


def _pixels(value: Any) -> RecordedArray:
    """What OpenCV takes for an image."""
    if type(value) is not ArrayProxy or value.channels_first or value.dtype != np.uint8 or 0 in value.shape:
        raise TypeError
    return value.recorded()


def _size(size: Any) -> tuple[int, int]:
    if type(size) not in (tuple, list) or len(size) != 2 or not all(isinstance(it, int | np.integer) for it in size):
        raise TypeError
    return int(size[0]), int(size[1])


def _resize(src: Any, dsize: Any, *, interpolation: Any = 1) -> ArrayProxy:
    return ArrayProxy.of(resize.resize(_pixels(src), _size(dsize), interpolation), is_private=True)


def _warp(rows: int) -> Recorder:
    def record(src: Any, M: Any, dsize: Any, *, flags: Any = 1, borderMode: Any = 0, borderValue: Any = None) -> Any:
        if type(M) is not np.ndarray or M.shape != (rows, 3):
            return None
        image = warp.warp(_pixels(src), M.copy(), _size(dsize), flags, borderMode, borderValue)
        return ArrayProxy.of(image, is_private=True)

    return record


def _border(src: Any, top: Any, bottom: Any, left: Any, right: Any, kind: Any, /, *, value: Any = None) -> ArrayProxy:
    return ArrayProxy.of(border.make_border(_pixels(src), (top, bottom, left, right), kind, value))


def _convert(src: Any, code: Any, dst: Any = None) -> ArrayProxy | None:
    convert = hsv.to_hsv if code in hsv.TO_HSV else hsv.from_hsv if code in hsv.FROM_HSV else None
    image = _pixels(src)
    if convert is None or image.channels != 3:
        return None
    if dst is None:
        return ArrayProxy.of(convert(image, code))
    if type(dst) is not ArrayProxy or dst.shape != src.shape or not dst.can_be_overwritten():
        return None
    dst.overwrite(convert(image, code))
    return dst


def _look_up(src: Any, lut: Any) -> ArrayProxy | None:
    image, stock = _pixels(src), sys.modules["cv2"].LUT
    if type(lut) is not np.ndarray or image.channels != 3:
        return None
    table = lut.copy()
    return ArrayProxy.of(image.pointwise(lambda array: stock(array, table)))


def _flip(src: Any, code: Any, /) -> ArrayProxy | None:
    image = _pixels(src)
    if type(code) is not int:
        return None
    return ArrayProxy.of(image.turn(mirrors=code != 0, flips=code <= 0).with_channel_axis(False))


def _copy_to(src: Any, mask: Any, dst: Any) -> ArrayProxy | None:
    image, target = _pixels(src), _pixels(dst)
    if type(mask) is not np.ndarray or mask.dtype != np.uint8 or mask.shape != image.shape[:2]:
        return None
    if image.shape != target.shape or image.channels != 3 or not dst.can_be_overwritten():
        return None

    def record(_: str, recipe: Any, pasted: Any, weights: Any) -> Any:
        return recipe.then("paste", pasted, (0, 0, *recipe.size), weights)

    weights = RecordedArray.of(mask, dst.site).pointwise(lambda array: (array > 0) * np.uint8(255))
    dst.overwrite(target.then(OPERATOR, record, _masked_copy, others=(image, weights)))
    return dst  # type: ignore[no-any-return]


def _masked_copy(target: Any, image: Any, mask: Any) -> Any:
    return sys.modules["cv2"].copyTo(image, mask, target.copy())


def _contiguous(array: Any, /) -> Any:
    return array.contiguous() if is_proxy(array) else None


def _from_numpy(array: Any, /) -> Any:
    planes = array.planes() if is_proxy(array) else None
    return None if planes is None else planes.tensor(is_planar=True)


OPENCV: dict[str, Recorder] = {
    "LUT": _look_up,
    "copyMakeBorder": _border,
    "copyTo": _copy_to,
    "cvtColor": _convert,
    "flip": _flip,
    "resize": _resize,
    "warpAffine": _warp(2),
    "warpPerspective": _warp(3),
}
NUMPY: dict[str, Recorder] = {"ascontiguousarray": _contiguous}
TORCH: dict[str, Recorder] = {"from_numpy": _from_numpy}
