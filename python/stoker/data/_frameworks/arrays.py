"""Hands a batch's memory to each framework, without a copy."""

from collections.abc import Callable
from typing import Any

import numpy

from .._errors import choice
from .objects import SCALAR, as_tensor


def _to_numpy(memory: Any, flavor: int) -> Any:
    return numpy.asarray(memory)[()] if flavor == SCALAR else numpy.asarray(memory)


def wrapper_for(framework: str) -> Callable[[Any, int], Any]:
    convert: Callable[[Any], Any]
    if choice("framework", framework, ("numpy", "torch", "tensorflow", "jax")) == "numpy":
        return _to_numpy
    if framework == "torch":
        import torch  # noqa: F401 - a missing framework is named by load()

        convert = as_tensor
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

    def wrap(memory: Any, flavor: int) -> Any:
        # No framework has a type for dates and times, and a bare count would lose its unit.
        array = numpy.asarray(memory)
        return _to_numpy(array, flavor) if array.dtype.kind in "Mm" else convert(array)

    return wrap
