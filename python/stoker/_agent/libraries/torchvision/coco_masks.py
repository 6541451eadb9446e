"""The masks of `CocoDetection` under `wrap_dataset_for_transforms_v2`.

pycocotools still turns polygons into run lengths. Only the instances and the pixels that survive the transforms are
then drawn, and in rows, where stock draws columns and has to transpose them.
"""

import sys
import types
from typing import Any

from torch import Tensor

from ...._common.interruptions import let_interruptions_through
from ...._native import Recipe
from ...lazy.adoption import form_of_memory
from ...lazy.class_tests import why_tensors_are_plain
from ...lazy.fetch import Fetch, current
from ...lazy.replay import modes_are_active
from ...lazy.storage import LazyStorage
from ...patching import Function, wrap
from ..declaration import Binding, Operator, declare

_MODULE = "torchvision.tv_tensors._dataset_wrapper"
_NAME = "COCO's masks"


def _install(module: Any, _: str) -> None:
    stock = module.WRAPPER_FACTORIES[module.datasets.CocoDetection]

    def factory(*arguments: Any, **keywords: Any) -> Any:
        wrapper = stock(*arguments, **keywords)
        for name, cell in zip(wrapper.__code__.co_freevars, wrapper.__closure__ or (), strict=True):
            if name == "segmentation_to_mask":
                cell.cell_contents = _hook(cell.cell_contents)
        return wrapper

    module.WRAPPER_FACTORIES[module.datasets.CocoDetection] = wrap(stock, factory)


def _hook(stock: Function) -> Function:
    def segmentation_to_mask(segmentation: Any, *, canvas_size: Any) -> Any:
        fetch, mask = current.fetch, None
        if fetch is not None and "pycocotools.mask" in sys.modules and fetch.timing[_NAME].is_ours:
            try:
                mask = _recorded(_run_lengths(segmentation, canvas_size), stock, fetch)
            except Exception as error:
                # Stock meets it again.
                let_interruptions_through(error)
        return stock(segmentation, canvas_size=canvas_size) if mask is None else mask

    return segmentation_to_mask


def _run_lengths(segmentation: Any, size: tuple[int, int]) -> Any:
    tools = sys.modules["pycocotools.mask"]
    if type(segmentation) is list:
        return tools.merge(tools.frPyObjects(segmentation, *size))
    return segmentation if isinstance(segmentation["counts"], str) else tools.frPyObjects(segmentation, *size)


def _recorded(runs: Any, stock: Function, fetch: Fetch) -> Tensor | None:
    (height, width), counts = runs["size"], runs["counts"]
    counts = counts.encode() if type(counts) is str else counts
    form = form_of_memory((height, width), (1, height))
    recipe = Recipe(b"\0", (1, 1), 1).then("run_lengths", (width, height), counts)
    if form is None or recipe is None or modes_are_active() or not fetch.variant(_NAME) or why_tensors_are_plain(fetch):
        return None
    origin = fetch.admit(len(counts), None, _NAME)
    origin.size = height * width
    storage = LazyStorage(recipe, form.table, (), (None, _decode, (stock, counts, height, width)), origin, fetch)
    storage.note_step(_NAME)
    return storage.tensor(Tensor)


def _decode(stock: Function, counts: bytes, *size: int) -> Any:
    return stock({"size": list(size), "counts": counts.decode()}, canvas_size=size)


def _probe(image: Any) -> list[Any]:
    module, (width, height) = sys.modules[_MODULE], image.size
    wrapper = module.WRAPPER_FACTORIES[module.datasets.CocoDetection](types.SimpleNamespace(ids=[0]), ["masks"])
    counted = {"size": [height, width], "counts": [0, 3, 40, 2 * height, width * height - 50 - 2 * height, 7]}
    packed = sys.modules["pycocotools.mask"].frPyObjects(counted, height, width)
    polygons = [[2.5, 3, 40, 9.2, 30, 33, 11, 20], [35, 1, 60, 5, 44, 45.5]]
    kinds = polygons, counted, {**packed, "counts": packed["counts"].decode()}
    masks = wrapper(0, (image, [{"segmentation": it} for it in kinds]))[1]["masks"]
    return [masks, masks[:, 5:30, 1:44].clone()]


declare(
    Operator(
        _NAME,
        takes="tensor",
        covers="Polygons and run lengths, under `wrap_dataset_for_transforms_v2`",
        refuses="Your own calls of pycocotools",
        native=["run_lengths"],
        bindings=[Binding(_MODULE, _install)],
        probe=_probe,
        modes=["L"],
        needs=["pycocotools.mask"],
    )
)
