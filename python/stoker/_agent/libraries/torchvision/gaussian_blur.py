"""Hooks torchvision's Gaussian blur of Pillow images, which is a float convolution in torch."""

import contextlib
from typing import Any

import torch

from ...._native import Recipe
from ...lazy.fetch import current
from ...lazy.image import snapshot
from ...lazy.lookup_table import bytes_of
from ...lazy.replay import modes_are_active
from ...patching import Function
from ..pillow.core import record_call
from .hue import from_array

# Each check costs one stock blur, so images of ever-changing sizes are left to torch after this many.
_MOST_CHECKS = 32
_CPU = torch.device("cpu")

_sums_in_order: dict[tuple[Any, ...], bool] = {}


def hook_blur(stock: Function, make_kernel: Function, blur_tensor: Function) -> Function:
    """`make_kernel` and `blur_tensor` are the parts of `stock`, in its version of the transforms."""

    def record(image: Any, kernel_size: Any, sigma: Any = None) -> Any:
        kernel_size, sigma = snapshot(kernel_size), snapshot(sigma)

        def extend(recipe: Recipe) -> Recipe | None:
            sizes, sigmas = _pairs(kernel_size, sigma)
            fits = all(size // 2 < side for size, side in zip(sizes, recipe.size, strict=True))
            if not fits or recipe.channels > 3 or torch.is_autocast_enabled("cpu") or modes_are_active():
                return None
            if not _check_order(recipe, sizes, make_kernel, blur_tensor):
                return None
            return recipe.gaussian_blur(sizes[0], bytes_of(make_kernel(sizes, sigmas, torch.float32, _CPU)))

        return record_call(image, "Gaussian blur", extend, stock, kernel_size, sigma)

    def hook(*arguments: Any, **keywords: Any) -> Any:
        core = None
        if arguments and not isinstance(arguments[0], torch.Tensor) and current.fetch is not None:
            with contextlib.suppress(TypeError):
                core = record(*arguments, **keywords)
        return from_array(core) if core else stock(*arguments, **keywords)

    return hook


def _pairs(kernel_size: Any, sigma: Any) -> tuple[list[int], list[float]]:
    """Both arguments in full. Raises ValueError for any that stock might refuse."""
    sizes = [kernel_size] * 2 if type(kernel_size) is int else list(kernel_size) if type(kernel_size) is tuple else []
    if len(sizes) != 2 or not all(type(size) is int and size > 0 and size % 2 for size in sizes):
        raise ValueError
    if sigma is None:
        return sizes, [size * 0.15 + 0.35 for size in sizes]
    sigmas = list(sigma) if type(sigma) is tuple else [sigma]
    if len(sigmas) not in (1, 2) or not all(type(value) in (int, float) and value > 0 for value in sigmas):
        raise ValueError
    return sizes, [float(sigmas[0]), float(sigmas[-1])]


def _check_order(recipe: Recipe, sizes: list[int], make_kernel: Function, blur_tensor: Function) -> bool:
    """torch picks a convolution by shape, threads and CPU. Checks that this one adds in the order that ours does."""
    key = (recipe.size, recipe.channels, *sizes, torch.get_num_threads(), torch._C._get_mkldnn_enabled(), blur_tensor)
    if key not in _sums_in_order and len(_sums_in_order) < _MOST_CHECKS:
        from ..probes import noise

        (width, height), channels, sigmas = recipe.size, recipe.channels, [size / 3 for size in sizes]
        pixels = torch.frombuffer(bytearray(noise(width * height * channels)), dtype=torch.uint8)
        image = pixels.view(height, width, channels).permute(2, 0, 1)
        expected = blur_tensor(image.unsqueeze(0).to(torch.float32), sizes, sigmas)[0]
        weights = bytes_of(make_kernel(sizes, sigmas, torch.float32, _CPU))
        step = (width * height // 500) | 1
        _sums_in_order[key] = all(
            Recipe.unrounded_blur(bytes_of(plane), recipe.size, sizes[0], weights, step)
            == sums.flatten()[::step].tolist()
            for plane, sums in zip(image, expected, strict=True)
        )
    return _sums_in_order.get(key, False)
