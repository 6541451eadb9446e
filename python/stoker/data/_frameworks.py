"""Hands a batch's memory to each framework, without a copy."""

from collections.abc import Callable
from typing import Any

import numpy

from ._errors import choice
from ._objects import SCALAR


def wrapper_for(framework: str) -> Callable[[Any, int], Any]:
    convert: Callable[[Any], Any]
    if choice("framework", framework, ("numpy", "torch", "tensorflow", "jax")) == "numpy":
        return lambda memory, flavor: numpy.asarray(memory)[()] if flavor == SCALAR else numpy.asarray(memory)
    if framework == "torch":
        import torch

        convert = torch.from_numpy
    elif framework == "jax":
        import jax.dlpack

        def convert(array: Any) -> Any:
            narrow = jax.dtypes.canonicalize_dtype(array.dtype)
            if narrow != array.dtype and narrow.kind in "iu" and (array.astype(narrow) != array).any():
                hint = 'hint: jax.config.update("jax_enable_x64", True)'
                raise OverflowError(f"a batch has numbers that JAX would cut to {narrow}\n{hint}")
            return jax.dlpack.from_dlpack(array)

    else:
        import tensorflow

        def convert(array: Any) -> Any:
            return tensorflow.experimental.dlpack.from_dlpack(array.__dlpack__())

    return lambda memory, flavor: convert(numpy.asarray(memory))
