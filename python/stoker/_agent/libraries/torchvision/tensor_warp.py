"""v2's `affine`, `rotate` and `perspective` of tensors. torchvision's own code still finds their coefficients."""

import functools
import sys
import types
from typing import Any

import torch
from PIL import Image

from ...._native import Recipe, Step
from ...lazy.adoption import Form
from ...lazy.tensor_plans import NewTensor, own_values
from ...patching import Function
from ..declaration import Operator, declare
from .bindings import V2, computed, computes_as_usual, image_kernel, precision, probe_tensors

_TURNS = {90: Image.Transpose.ROTATE_90, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_270}
# Coefficients with no round number among them, for checks and trials.
_AFFINE = [0.8317, -0.3779, 3.1417, 0.4093, 1.1713, -2.7183]
_PERSPECTIVE = [*_AFFINE, 1.3e-4, 2.9e-4]


@functools.lru_cache(maxsize=256)
def _grid_fuses(is_perspective: bool, size: tuple[int, int], *_settings: Any) -> bool | None:
    """torch picks a product of matrices by shape, threads and CPU. Says whether this one fuses its multiplies and
    adds; or gives None if it is neither of the native ones."""
    geometry, (width, height), cpu = sys.modules[V2]._geometry, size, torch.device("cpu")
    if is_perspective:
        grid = geometry._perspective_grid(_PERSPECTIVE, ow=width, oh=height, dtype=torch.float32, device=cpu)
    else:
        grid = geometry._affine_grid(torch.tensor(_AFFINE).reshape(1, 2, 3), w=width, h=height, ow=width, oh=height)
    for fuses in (False, True):
        step = Step("torch_grid", _PERSPECTIVE if is_perspective else _AFFINE, size, size, fuses)
        if torch.equal(computed(Recipe(b"\0", (1, 1), 1), step).view(2, height, width), grid[0].permute(2, 0, 1)):
            return fuses
    return None


def _plan(
    form: Form, matrix: list[float], size: tuple[int, int], mode: Any, fill: Any, trial: Function
) -> NewTensor | None:
    sys.modules[V2]._geometry._assert_grid_transform_inputs(
        types.SimpleNamespace(shape=form.shape), None, mode.value, fill, ["nearest", "bilinear"]
    )
    values = [] if fill is None else list(fill) if isinstance(fill, list | tuple) else [fill]
    holds = own_values(form, keeps_sign=fill is None)
    if holds is None or (fill is not None and not values) or not {*map(type, values)} <= {int, float}:
        return None
    # In a grid of a few pixels, both orders could give the same bits.
    if min(size) < 8 or not computes_as_usual():
        return None
    fuses = _grid_fuses(len(matrix) == 8, size, torch.get_num_threads(), precision("matmul"))
    if fuses is None:
        return None
    values = values * form.channels if len(values) == 1 else values
    step = Step("torch_warp", mode.value == "bilinear", values, matrix, form.size, size, fuses)
    return NewTensor([step], lambda sample: trial(sample, None if fill is None else 0), (mode, fill is None), holds)


def _centre(form: Form, center: Any) -> list[float]:
    if center is None:
        return [0.0, 0.0]
    x, y = center
    if not isinstance(x, int | float) or not isinstance(y, int | float):
        raise TypeError
    return [x - form.size[0] * 0.5, y - form.size[1] * 0.5]


def _affine(
    stock: Function,
    form: Form,
    angle: Any,
    translate: Any,
    scale: Any,
    shear: Any,
    interpolation: Any = 0,
    fill: Any = None,
    center: Any = None,
) -> NewTensor | None:
    geometry = sys.modules[V2]._geometry
    mode = geometry._check_interpolation(interpolation)
    angle, translate, shear, center = geometry._affine_parse_args(angle, translate, scale, shear, mode, center)
    matrix = geometry._get_inverse_affine_matrix(_centre(form, center), angle, [*map(float, translate)], scale, shear)
    return _plan(form, matrix, form.size, mode, fill, lambda sample, it: stock(sample, 9, [0, 0], 1, [0, 0], mode, it))


def _rotate(
    stock: Function,
    form: Form,
    angle: Any,
    interpolation: Any = 0,
    expand: Any = False,
    center: Any = None,
    fill: Any = None,
) -> NewTensor | None:
    if not isinstance(angle, int | float):
        return None
    geometry, angle = sys.modules[V2]._geometry, angle % 360
    if center is None and (angle in (0, 180) or (angle in _TURNS and (expand or form.size[0] == form.size[1]))):
        steps = [Step("transpose", _TURNS[angle])] if angle else []
        return NewTensor(steps, lambda sample: stock(sample, angle), angle)
    mode = geometry._check_interpolation(interpolation)
    matrix = geometry._get_inverse_affine_matrix(_centre(form, center), -angle, [0.0, 0.0], 1.0, [0.0, 0.0])
    size = tuple(geometry._compute_affine_output_size(matrix, *form.size)) if expand else form.size
    return _plan(form, matrix, size, mode, fill, lambda sample, it: stock(sample, 9, mode, fill=it))


def _perspective(
    stock: Function,
    form: Form,
    startpoints: Any,
    endpoints: Any,
    interpolation: Any = 2,
    fill: Any = None,
    coefficients: Any = None,
) -> NewTensor | None:
    geometry = sys.modules[V2]._geometry
    if coefficients is None or startpoints is not None or endpoints is not None:
        # `RandomPerspective` gives coefficients. Finding them may warn or raise, which is for stock to do.
        return None
    mode, matrix = geometry._check_interpolation(interpolation), list(coefficients)
    if len(matrix) != 8:
        return None
    return _plan(
        form, matrix, form.size, mode, fill, lambda sample, it: stock(sample, None, None, mode, it, _PERSPECTIVE)
    )


def _probe(image: Any) -> list[Any]:
    """A shift by half a pixel puts every position on a tie, where the order of operations shows."""
    v2, results = sys.modules[V2], []
    for tensor in (*probe_tensors(image), probe_tensors(image, floats=True)[0]):
        results += [v2.rotate(tensor, angle, expand=True) for angle in (0, 90, 180, -90)]
        for mode, fill in ((0, None), (0, [7.5]), (2, None), (2, [9, 0, 255][: len(image.mode)])):
            results += [
                v2.affine(tensor, 0, [0.5, -1.5], 1, [0, 0], mode, fill),
                v2.affine(tensor, 17, [3, -2], 1.2, [9, -4], mode, fill, [5, 7]),
                v2.rotate(tensor, -31.5, mode, True, fill=fill),
                v2.perspective(tensor, None, None, mode, fill, _PERSPECTIVE),
            ]
    return results


declare(
    Operator(
        "tensor warp",
        takes="tensor",
        covers="v2's `affine`, `rotate` and `RandomPerspective`, nearest or bilinear, of `uint8` or `float32`",
        refuses="Sides under 8 pixels, a horizon in view, and matrices in reduced precision",
        native=["torch_warp", "torch_grid", "transpose"],
        bindings=[
            image_kernel("affine", _affine),
            image_kernel("rotate", _rotate),
            image_kernel("perspective", _perspective),
        ],
        probe=_probe,
    )
)
