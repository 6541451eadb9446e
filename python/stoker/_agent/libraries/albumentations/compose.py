"""Runs a `Compose` with its pictures recorded.

The containers are walked here, with their own draws. Each transform that we know draws its parameters and moves its
boxes and keypoints itself. It is shown a *blank* for a recorded picture: an array of the right shape and type, with no
memory. Any other code is given real arrays, and recording starts again after it.
"""

import functools
from typing import Any

import numpy as np

from ...lazy.array import Array, RecordedArray
from ...lazy.fetch import contain, current
from ...patching import Function, replace
from ..declaration import Binding, Operator, declare
from . import colors, geometry, own_code  # noqa: F401
from .probe import probe
from .steps import STEPS, Call, Parameters, Step

NAME = "Albumentations"
# The releases whose source the steps were written from.
_VERSIONS = ("2.0.7", "2.0.8")
_CONTAINERS = ("Compose", "OneOf", "SomeOf", "RandomOrder", "OneOrOther", "Sequential")
# OpenCV takes a tiny array for a colour.
_LEAST_PIXELS = 17

# The stock `__call__` and `should_apply` of every transform.
_drawing: list[Function] = []


@functools.lru_cache(maxsize=64)
def _blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return np.ndarray(shape, dtype, bytes(dtype.itemsize), strides=(0,) * len(shape))


class _Sample:
    """The targets of one call. `data` has a blank for each of the `pictures`."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.pictures: dict[str, RecordedArray] = {}

    def put(self, key: str, picture: RecordedArray) -> None:
        if picture.real is None:
            self.data[key], self.pictures[key] = _blank(picture.shape, picture.dtype), picture
        else:
            self.data[key] = picture.real
            self.pictures.pop(key, None)

    def computed(self, *keys: str) -> dict[str, Any]:
        """The data, with real arrays for these keys, or else for all."""
        for key in keys or list(self.pictures):
            if key in self.pictures:
                self.data[key] = self.pictures.pop(key).array()
        return self.data

    def run(self, transform: Any, is_forced: bool = False) -> None:
        kind = type(transform)
        if [kind.__call__, getattr(kind, "should_apply", None)] == _drawing:
            if not (transform.replay_mode or transform.deterministic or "should_apply" in vars(transform)):
                transform.params = {}
                if transform.should_apply(is_forced):
                    self._apply(transform)
                return
        elif _is_known(transform):
            return self.walk(transform, is_forced)
        self.data = transform(force_apply=True, **self.computed()) if is_forced else transform(**self.computed())

    def walk(self, container: Any, is_forced: bool) -> None:
        name, transforms = type(container).__name__, container.transforms
        if name == "OneOrOther":
            return self.run(transforms[0 if container.py_random.random() < container.p else -1], True)
        if name == "OneOf" and not container.transforms_ps:
            return
        if name in ("SomeOf", "RandomOrder"):
            if container.py_random.random() < container.p:
                self._run_each(container, [transforms[index] for index in container._get_idx()])
        elif not (is_forced or container.py_random.random() < container.p):
            return
        elif name == "OneOf":
            self.run(transforms[container.random_generator.choice(len(transforms), p=container.transforms_ps)], True)
        elif name == "Sequential":
            self._run_each(container, transforms)
        else:
            container.preprocess(self.data)
            self._run_each(container, transforms)
            self.data = container.postprocess(self.data)

    def _run_each(self, container: Any, transforms: Any) -> None:
        for transform in transforms:
            self.run(transform)
            if container.check_each_transform:
                self.data = container.check_data_post_transform(self.data)

    def _apply(self, transform: Any) -> None:
        """It has drawn that it applies, and does not draw again if it is forced."""
        name = type(transform).__name__
        step = STEPS.get(name)
        if (step is None and name != "ToTensorV2") or not own_code.is_stock(transform):
            self.data = transform(force_apply=True, **self.computed())
            return
        data = self.computed() if step is not None and step.reads_pixels(transform) else self.data
        parameters = transform.update_transform_params(params=transform.get_params(), data=data)
        parameters.update(transform.get_params_dependent_on_data(params=parameters, data=data))
        transform.params = parameters
        for key in data:
            function = transform._key2func.get(key)
            if function is not None and not self._record(step, transform, parameters, key, function.__name__):
                data[key] = transform.apply_with_params(parameters, **{key: self.computed(key)[key]})[key]

    def _record(self, step: Step | None, transform: Any, parameters: Parameters, key: str, method: str) -> bool:
        """Says whether the target is done."""
        if method not in own_code.METHODS.values():
            return False
        picture, value = self.pictures.get(key), self.data[key]
        if step is None:
            if picture is not None and method == "apply":
                self.data[key] = self.pictures.pop(key).tensor(is_planar=False)
            return picture is not None and method == "apply"
        if picture is None:
            picture = RecordedArray.of(value, NAME) if type(value) is np.ndarray else None
            if picture is None or not picture.may_be_recorded():
                return False
            picture = picture.contiguous()
        if picture.shape[0] * picture.shape[1] < _LEAST_PIXELS:
            return False
        copy = object.__new__(type(transform))
        vars(copy).update(vars(transform))
        call = Call(copy, parameters.copy(), method == "apply_to_mask")
        try:
            result = step.record(picture, call)
            if result is None:
                return False
            is_same, result = result is picture, result.contiguous()
        except Exception as error:
            # The library raises its own error, if there is one.
            self.data[key] = transform.apply_with_params(parameters, **{key: self.computed(key)[key]})[key]
            contain(error)
            return True
        if not is_same and result.real is None and picture.recipe is not None and result.origin is picture.origin:
            result.replay = (picture.replay, _stock_step, (call,))
            result.origin.steps.add(type(transform).__name__)
        self.put(key, result)
        return True


def _stock_step(array: Array, call: Call) -> Array:
    return np.ascontiguousarray(call.stock(np.ascontiguousarray(array)))


def _is_known(container: Any) -> bool:
    is_stock = type(container).__name__ in _CONTAINERS and own_code.is_stock(container)
    return is_stock and not (container.replay_mode or container.save_applied_params)


def _may_record(compose: Any, data: dict[str, Any]) -> bool:
    fetch = current.fetch
    if fetch is None or not _drawing or not fetch.timing[NAME].is_ours or "applied_transforms" in data:
        return False
    own_code.refresh()
    return type(compose).__name__ == "Compose" and _is_known(compose) and fetch.variant(NAME) is not None


def call_on_recorded(compose: Any, data: dict[str, Any]) -> dict[str, Any]:
    """`compose(**data)` for an image that is a recorded array. So is the result's, unless it has become a tensor."""
    sample, image = _Sample(dict(data)), data["image"]
    sample.put("image", image)
    if _may_record(compose, data):
        sample.walk(compose, False)
    else:
        sample.data = compose(**sample.computed())
    result = sample.pictures.pop("image", None) or sample.data["image"]
    if isinstance(result, np.ndarray):
        result = image if result is image.real and image.recipe is None else RecordedArray.of(result, image.site)
    return {**sample.computed(), "image": result}


def _hook(stock: Function) -> Function:
    def call(self: Any, *arguments: Any, force_apply: Any = False, **data: Any) -> Any:
        if arguments or type(force_apply) is not bool or not _may_record(self, data):
            return stock(self, *arguments, force_apply=force_apply, **data)
        sample = _Sample(data)
        sample.walk(self, force_apply)
        return sample.computed()

    return call


def _install(module: Any, _: str) -> None:
    if module.__version__ not in _VERSIONS:
        raise RuntimeError(f"its version is {module.__version__}, and not {' or '.join(_VERSIONS)}")
    if (patch := own_code.CODE.reachable_from((module.BasicTransform, "__call__")).patch) is not None:
        raise RuntimeError(patch)
    own_code.refresh()
    _drawing.extend([module.BasicTransform.__call__, module.BasicTransform.should_apply])
    replace(module.Compose, "__call__", _hook)


declare(
    Operator(
        NAME,
        takes="array",
        covers=f"Within a `Compose`: {', '.join(f'`{name}`' for name in sorted([*STEPS, 'ToTensorV2']))}",
        refuses=f"Releases other than {' and '.join(_VERSIONS)}; subclasses, patches and `ReplayCompose`",
        native=[],
        bindings=[Binding("albumentations", _install)],
        probe=probe,
    )
)
