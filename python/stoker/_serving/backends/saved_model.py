"""A TensorFlow SavedModel."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..errors import StartError, say
from ..model import DATATYPES, DEFAULT_SIGNATURE, Model, Signature, Spec, Tensors, datatype_of

_SELECTING = re.compile(r"(Where|Unique|UniqueWithCounts|NonMaxSuppression|DynamicPartition|ListDiff)(V\d)?")


def _spec(name: str, tensor: Any) -> Spec:
    if not isinstance(tensor, tf.TensorSpec | tf.Tensor):
        raise StartError(f"has {name!r} of the type {type(tensor).__name__}, and only dense tensors can be served")
    shape = None if tensor.shape.rank is None else tuple(-1 if size is None else size for size in tensor.shape)
    return Spec(datatype_of(name, tensor.dtype.name), shape)


def _signature(loaded: Any, key: str) -> Signature:
    declared = loaded.signatures[key].structured_input_signature[1]
    inputs = {name: _spec(name, tensor) for name, tensor in sorted(declared.items())}
    outputs = {name: _spec(name, tensor) for name, tensor in sorted(loaded.signatures[key].structured_outputs.items())}

    def run(tensors: Tensors) -> Tensors:
        # Going through `loaded` keeps it alive: a signature holds its variables only weakly.
        results = loaded.signatures[key](
            **{name: tf.constant(array, declared[name].dtype) for name, array in tensors.items()}
        )
        return {name: np.asarray(results[name].numpy(), DATATYPES[outputs[name].datatype]) for name in outputs}

    def doubt_rows() -> str | None:
        graph = loaded.signatures[key].graph.as_graph_def()
        nodes = chain(graph.node, *(function.node_def for function in graph.library.function))
        found = next((node.op for node in nodes if _SELECTING.fullmatch(node.op)), None)
        return found and f"it has the operation {found}, whose number of rows depends on the values"

    return Signature(inputs, outputs, run, doubt_rows)


def load(folder: Path, version: int) -> Model:
    gpus = tf.config.list_physical_devices("GPU")
    for gpu in gpus:
        # Otherwise the first replica takes all of the GPU's memory.
        tf.config.experimental.set_memory_growth(gpu, True)
    loaded = tf.saved_model.load(str(folder), tags=[tf.saved_model.SERVING])
    signatures = {}
    for key in loaded.signatures:
        try:
            signatures[key] = _signature(loaded, key)
        except StartError as error:
            if key == DEFAULT_SIGNATURE:
                raise
            say(f"warning: leaving out the signature {key!r}, which {error}")
    if not signatures:
        raise StartError("has no signature to serve", "pass `signatures=` to tf.saved_model.save")
    return Model("tensorflow_savedmodel", "cuda" if gpus else "cpu", signatures, version)
