"""What is known of Albumentations' stock classes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...lazy.array import Array, RecordedArray

Parameters = dict[str, Any]


class Call(NamedTuple):
    """One transform's work on one image or mask. The transform is a copy, which no script can change."""

    transform: Any
    parameters: Parameters
    is_mask: bool

    @property
    def interpolation(self) -> Any:
        return self.transform.mask_interpolation if self.is_mask else self.transform.interpolation

    @property
    def fill(self) -> Any:
        return self.transform.fill_mask if self.is_mask else self.transform.fill

    def stock(self, array: Array) -> Any:
        method = self.transform.apply_to_mask if self.is_mask else self.transform.apply
        return method(array, **self.parameters)


# Gives None to leave the call to the library, which is how any error or warning comes about.
Record = Callable[[RecordedArray, Call], RecordedArray | None]


class Step(NamedTuple):
    record: Record
    # Whether this transform looks at pixels, and not only at shapes and types, to draw its parameters.
    reads_pixels: Callable[[Any], bool]


# By the name of the class.
STEPS: dict[str, Step] = {}


def records(*names: str, reads_pixels: Callable[[Any], bool] = lambda _: False) -> Callable[[Record], Record]:
    def add(record: Record) -> Record:
        STEPS.update(dict.fromkeys(names, Step(record, reads_pixels)))
        return record

    return add
