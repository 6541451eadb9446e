"""Rewrites an ATen graph so that GPU work reads only GPU tensors, and waits for the CPU as seldom as it can.

What the CPU computes from CPU inputs stays there, and is uploaded. What it computes from nothing, or from a download,
is computed on the GPU instead where the GPU is what needs it.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

from . import _nodes as nodes
from ._nodes import aten, prims

_CPU = torch.device("cpu")
_CONSTRUCTORS = (aten.arange, aten.full, aten.scalar_tensor, prims.iota)
_REDUCTIONS = (aten.amax, aten.amin, aten.any, aten.argmax, aten.argmin, aten.max, aten.mean, aten.min, aten.sum)
_ARRANGING = (aten.cat, aten.clone, aten.constant_pad_nd, aten.repeat, prims.convert_element_type, prims.rev)
# With pointwise operators, these are the GPU's that also take CPU tensors.
_MIXING = (aten.copy, aten.index, aten.index_put, aten.select_scatter, aten.slice_scatter)


class _Origin(Enum):
    """Of a CPU value."""

    NOTHING = auto()
    DOWNLOAD = auto()
    # The script's CPU inputs.
    HOST = auto()
    # A download, by way of something that only the CPU may do.
    STUCK = auto()


def _is_among(node: Node, operators: tuple[Any, ...]) -> bool:
    return getattr(node.target, "overloadpacket", None) in operators


def _is_movable(node: Node) -> bool:
    is_simple = nodes.has_tag(node, "pointwise") or nodes.is_view(node)
    return (
        nodes.is_on_cpu(node)
        and nodes.obstacle(node, _CPU) is None
        and not nodes.draws(node)
        and not nodes.is_mutation(node)
        and (is_simple or _is_among(node, _CONSTRUCTORS + _REDUCTIONS + _ARRANGING + _MIXING))
        # It would see the strides that a download changes.
        and not _is_among(node, (aten.as_strided,))
    )


class _Rewriter:
    def __init__(self, graph: Graph, device: torch.device, tell: Callable[[str, Node], None]) -> None:
        self.graph, self.device, self.tell = graph, device, tell
        self.origins: dict[Node, _Origin] = {}
        self.twins: dict[Node, Node] = {}

    def origin(self, node: Node) -> _Origin:
        if nodes.is_transfer(node, self.device, _CPU):
            return _Origin.DOWNLOAD
        sources = [it for it in node.all_input_nodes if nodes.tensors(it)]
        origins = {self.origins.get(it, _Origin.STUCK) for it in sources}
        if origins <= {_Origin.NOTHING} and _is_movable(node):
            return _Origin.NOTHING
        if origins <= {_Origin.NOTHING, _Origin.HOST}:
            return _Origin.HOST
        if _Origin.STUCK in origins or not _is_movable(node):
            return _Origin.STUCK
        # A table that is kept on the CPU must not be uploaded whole for the sake of a few rows.
        uploads = [it.meta["val"].numel() for it in sources if self.origins[it] is _Origin.HOST]
        is_cheap = all(statically_known_true(count <= node.meta["val"].numel()) for count in uploads)
        return _Origin.DOWNLOAD if is_cheap else _Origin.STUCK

    def add(self, like: Node, target: Any, arguments: Any, keywords: Any) -> Node:
        node = self.graph.call_function(target, arguments, keywords)
        values, named = map_arg((arguments, keywords), lambda it: it.meta["val"])
        with detect_fake_mode(nodes.tensors(like)):  # type: ignore[union-attr]
            node.meta.update(val=target(*values, **named), stack_trace=like.meta.get("stack_trace"))
        return node

    def twin(self, node: Node, user: Node) -> Node:
        """The same value on the GPU."""
        if not nodes.is_on_cpu(node):
            return node
        if node not in self.twins:
            self.twins[node] = self.make_twin(node, user)
        return self.twins[node]

    def make_twin(self, node: Node, user: Node) -> Node:
        origin = self.origins[node]
        if origin in (_Origin.HOST, _Origin.STUCK):
            self.tell("a CPU tensor is uploaded before each replay, without waiting", user)
            return self.add(user, prims.device_put.default, (node, self.device), {})
        if nodes.is_transfer(node, self.device, _CPU):
            self.tell("a trip to the CPU and back stays on the GPU, which can change last bits", node)
            return self.add(node, aten.clone.default, (node.args[0],), {})
        arguments, keywords = map_arg((node.args, node.kwargs), lambda it: self.twin(it, node))
        if _is_among(node, _CONSTRUCTORS):
            self.tell("a tensor is made on the GPU, and not on the CPU", node)
            keywords = {**keywords, "device": self.device}
            keywords.pop("pin_memory", None)
        return self.add(node, node.target, arguments, keywords)

    def rewrite(self, node: Node) -> None:
        if nodes.devices(node) != {self.device}:
            self.origins[node] = self.origin(node)
        elif nodes.obstacle(node, self.device) is not None:
            pass
        elif nodes.is_transfer(node, _CPU, self.device):
            # Each copy has memory of its own. Inductor drops the clone where nothing can tell.
            clone = self.add(node, aten.clone.default, (self.twin(node.all_input_nodes[0], node),), {})
            node.replace_all_uses_with(clone)
            self.graph.erase_node(node)
        elif nodes.has_tag(node, "pointwise") or _is_among(node, _MIXING):
            for source in node.all_input_nodes:
                node.replace_input_with(source, self.twin(source, node))


def rewrite(graph: Graph, device: torch.device, tell: Callable[[str, Node], None]) -> None:
    """`tell` hears of each change."""
    rewriter = _Rewriter(graph, device, tell)
    for node in [it for it in graph.nodes if nodes.tensors(it) and it.op != "output"]:
        with graph.inserting_before(node):
            rewriter.rewrite(node)
    for node, origin in reversed(rewriter.origins.items()):
        if origin in (_Origin.NOTHING, _Origin.DOWNLOAD) and not node.users:
            graph.erase_node(node)
