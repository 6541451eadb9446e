"""Tells Albumentations' own transforms from subclasses and patches.

Searching all of a transform's code for each sample would take a tenth of the time. So that is done once in a batch,
and again if any of the functions that a script is likely to patch for one sample has changed.
"""

import operator
import sys
from typing import Any

from ...lazy.fetch import current
from ...verify.reachable_code import LibraryCode, ReachableCode

CODE = LibraryCode(("albumentations", "albucore"), ("cv2", "scipy", "simsimd", "stringzilla"), follows_classes=False)
# The method for each kind of picture.
METHODS = {"image": "apply", "mask": "apply_to_mask"}

_SKIPPED = {
    "cv2": "resize warpAffine warpPerspective remap copyMakeBorder flip cvtColor",
    "albumentations.augmentations.geometric.flip": "hflip vflip",
    "albumentations.augmentations.geometric.functional": "resize scale warp_affine perspective remap pad_with_params "
    "transpose rot90 d4",
    "albumentations.augmentations.crops.functional": "crop crop_and_pad",
    "albumentations.augmentations.pixel.functional": "shift_hsv channel_shuffle",
    "albumentations.augmentations.dropout.transforms": "cutout",
}
_READERS = [(module, operator.attrgetter(*names.split())) for module, names in _SKIPPED.items()]
_of_class = operator.attrgetter("__call__", "apply", "get_params", "get_params_dependent_on_data", "apply_with_params")

# The batch and the functions for which the searches hold; and by class, its methods then and its search.
_state: list[object] = []
_searches: dict[type, tuple[object, ReachableCode]] = {}


def refresh() -> None:
    """Comes before the `is_stock` of each sample."""
    state = [current.fetch and current.fetch.generation, *[read(sys.modules[name]) for name, read in _READERS]]
    if state != _state:
        _searches.clear()
        _state[:] = state


def is_stock(transform: Any) -> bool:
    """For a transform or a container."""
    kind, targets = type(transform), getattr(transform, "_key2func", None)
    methods = kind.__call__ if targets is None else _of_class(kind)
    known = _searches.get(kind)
    if known is None or known[0] != methods:
        known = _searches[kind] = methods, CODE.reachable_from((kind, "__call__", *METHODS.values()))
    if known[1].patch is not None or not known[1].methods.isdisjoint(vars(transform)):
        return False
    # A transform binds its methods as it is made, so it may have one that its class has since got back.
    return not targets or all(targets.get(key) == getattr(transform, name, None) for key, name in METHODS.items())
