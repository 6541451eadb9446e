"""What a node of an ATen graph is, as far as capturing goes."""

import operator
import os
import re
import sysconfig
from typing import Any

import torch
from torch._inductor.utils import is_cudagraph_unsafe_fx_node
from torch.fx import GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true
from torch.utils._pytree import tree_leaves

aten, prims = torch.ops.aten, torch.ops.prims

# Any other operator may do anything in Python, which a replay would leave out.
_NAMESPACES = ("aten", "prims", "inductor")
_HIGHER_ORDER = ("triton_kernel_wrapper_functional", "flex_attention", "flex_attention_backward")
# These read a status back from the GPU.
_SYNCHRONIZING = re.compile(r"aten\.(_?linalg_(?!vector_norm|cross)|cholesky|histc|equal|_ctc_loss|_cudnn_ctc_loss)")
# Past their first result, these give seeds, padding and scratch memory, which they may leave unwritten.
_WITH_SCRATCH = re.compile(r"(?!.*backward).*(attention|cudnn|miopen|_batch_norm|_fused_(lstm|gru)|_embedding_bag)")
_AS_STRIDED = (aten.as_strided.default, aten.as_strided_copy.default, prims.as_strided.default)
# No size is as large, and no address on a GPU is smaller.
_LEAST_ADDRESS = 1 << 32
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_LIBRARIES = (os.path.dirname(torch.__file__), sysconfig.get_path("stdlib"))


def tensors(node: Node) -> list[torch.Tensor]:
    return [it for it in tree_leaves(node.meta.get("val")) if isinstance(it, torch.Tensor)]


def devices(node: Node) -> set[torch.device]:
    return {it.device for it in tensors(node) if not it.is_meta}


def is_on_cpu(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_cpu


def has_tag(node: Node, name: str) -> bool:
    return any(tag.name == name for tag in getattr(node.target, "tags", ()))


def _may_take_addresses(node: Node) -> bool:
    """The script's own Triton kernel could then reach memory that is none of its arguments."""
    values = (it.meta.get("val") if isinstance(it, Node) else it for it in tree_leaves(node.kwargs.get("kwargs")))
    return any(
        it.dtype in (torch.int64, torch.uint64) if isinstance(it, torch.Tensor) else _is_address(it) for it in values
    )


def _is_address(value: object) -> bool:
    number = value.node.hint if isinstance(value, torch.SymInt) else value
    return isinstance(number, int) and number >= _LEAST_ADDRESS


def is_built_in(node: Node) -> bool:
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return node.target.name() in _HIGHER_ORDER and not _may_take_addresses(node)
    return isinstance(node.target, torch._ops.OpOverload) and node.target.namespace in _NAMESPACES


def replays_random_state(node: Node) -> bool:
    return isinstance(node.target, torch._ops.HigherOrderOperator) and node.target.name().endswith("_rng_state")


def draws(node: Node) -> bool:
    return has_tag(node, "nondeterministic_seeded")


def chooses_stream_or_pool(node: Node) -> bool:
    """A capture would miss the work of another stream, and would not own the memory of another pool."""
    annotations = node.meta.get("custom") or {}
    if any(annotations.get(it) is not None for it in ("stream", "mempool")):
        return True
    if node.op == "get_attr" and isinstance(
        inner := operator.attrgetter(str(node.target))(node.graph.owning_module), GraphModule
    ):
        return any(map(chooses_stream_or_pool, inner.graph.nodes))
    return isinstance(node.target, torch._ops.OpOverload) and (
        node.target.namespace == "streams" or node.target is aten.record_stream.default
    )


def _span(tensor: torch.Tensor, shape: Any, strides: Any, offset: Any) -> tuple[Any, Any]:
    """Of a view of its storage, in bytes."""
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return offset * tensor.element_size(), (last + 1) * tensor.element_size()


def reads_beyond_an_input(node: Node) -> bool:
    """`as_strided` can reach all of an input's storage, and a graph is given only the input."""
    if node.target not in _AS_STRIDED:
        return False
    values: Any = map_arg((*node.args, node.kwargs.get("storage_offset")), lambda it: it.meta["val"])
    source, shape, strides, offset = values[:4]
    start, end = _span(source, shape, strides, source.storage_offset() if offset is None else offset)
    root = node.all_input_nodes[0]
    while is_view(root):
        root = root.all_input_nodes[0]
    if root.op != "placeholder":
        return False
    given = root.meta["val"]
    first, last = _span(given, given.shape, given.stride(), given.storage_offset())
    return not (statically_known_true(first <= start) and statically_known_true(end <= last))


def may_be_undefined(node: Node) -> bool:
    """Whether some of its elements may hold whatever was in their memory before."""
    while is_view(node):
        node = node.all_input_nodes[0]
    if node.target is operator.getitem:
        return bool(node.args[1] != 0 and _WITH_SCRATCH.match(name_of(node.all_input_nodes[0])))
    return node.op == "call_function" and "empty" in name_of(node)


def is_mutation(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return isinstance(node.target, torch._ops.OpOverload) and (
        node.target.is_view or node.target is aten._unsafe_view.default
    )


def is_free(node: Node) -> bool:
    """Whether it costs nothing to repeat: a view, a constant, or arithmetic on sizes."""
    is_size = isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool | int | float)
    return node.op == "get_attr" or (
        node.op == "call_function"
        and not depends_on_values(node)
        and (is_view(node) or (is_size and node.target is not operator.getitem and not has_tag(node, _READS_DATA)))
    )


_READS_DATA = "data_dependent_output"


def is_transfer(node: Node, source: Any, target: Any) -> bool:
    return (
        node.target is prims.device_put.default
        and devices(node.all_input_nodes[0]) == {source}
        and devices(node) == {target}
    )


def depends_on_values(node: Node) -> bool:
    """Whether a size or a number that it takes or gives is only known from a tensor's values."""
    symbolic = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)
    values = (value for it in (node, *node.all_input_nodes) for value in tree_leaves(it.meta.get("val")))
    return any(free_unbacked_symbols(value) for value in values if isinstance(value, symbolic))


def name_of(node: Node) -> str:
    """The operator, also where functionalization has wrapped it."""
    wrapped = [it for it in node.args[:2] if isinstance(it, torch._ops.OpOverload)]
    return str(wrapped[0] if wrapped else getattr(node.target, "overloadpacket", node.target)).removesuffix(".default")


def _has_generator(node: Node) -> bool:
    names = (it.name for it in node.target._schema.arguments)  # type: ignore[union-attr]
    return dict(zip(names, node.args, strict=False), **node.kwargs).get("generator") is not None


def obstacle(node: Node, device: torch.device) -> str | None:
    """Why a graph on `device` can't hold it, whatever its inputs are on."""
    name = name_of(node)
    if depends_on_values(node):
        return "a size or a number depends on a tensor's values"
    if not is_built_in(node):
        return f"{name} is not one of torch's own kernels, and may do more than a replay would"
    if is_cudagraph_unsafe_fx_node(node) or _SYNCHRONIZING.match(name):
        return f"{name} waits for the GPU"
    if draws(node) and _has_generator(node):
        return f"{name} draws from a generator of its own"
    if is_mutation(node) and node.target is not aten.copy_.default:
        return f"{name} changes a tensor's memory"
    if elsewhere := devices(node) - {device}:
        where = str(elsewhere.pop()).replace("cpu", "the CPU")
        return f"a copy to {where}" if node.target is prims.device_put.default else f"{name} runs on {where}"
    return None


def place_of(node: Node) -> tuple[str, int] | None:
    """The innermost line of the user's, or failing that of a library other than torch."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
    outside_torch = [it for it in frames if not it[0].startswith(_LIBRARIES[0])]
    users = [it for it in outside_torch if "-packages/" not in it[0] and not it[0].startswith(_LIBRARIES[1])]
    return next(reversed(users or outside_torch), None)
