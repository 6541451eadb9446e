"""Orders an ATen graph into as few stages as it can: work outside any CUDA graph, uploads, and work to capture."""

import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg

from . import _nodes as nodes


class Kind(IntEnum):
    """Stages are numbered, and take these in turn."""

    OUTSIDE = 0
    UPLOAD = 1
    CAPTURED = 2


# All that depends on a size found in a tensor runs here, since such a size can't be handed on.
_LAST = 3 * 10**9


@dataclass
class Stage:
    """`inputs` and `outputs` are nodes of the whole graph. An upload has one of each, and no module."""

    kind: Kind
    inputs: list[Node]
    outputs: list[Node]
    module: GraphModule | None


def _memory_of(node: Node) -> set[int]:
    return {it.untyped_storage()._cdata for it in nodes.tensors(node) if it.layout == torch.strided}


def number(graph: Graph, device: torch.device, tell: Callable[[str, Node], object]) -> dict[Node, int]:
    """The earliest stage of each node, which for an input is -1. `tell` hears why a node is outside."""
    stages: dict[Node, int] = {}
    # The latest stage that reads each tensor's memory, draws from each generator, or has unknown effects.
    latest: dict[Any, int] = defaultdict(lambda: -1)
    for node in graph.nodes:
        stage = max((stages[it] for it in node.all_input_nodes), default=-1)
        if node.op == "call_function" and not nodes.is_free(node) and node.target is not operator.getitem:
            read = set().union(*map(_memory_of, node.all_input_nodes))
            orders: list[Any] = [*nodes.devices(node)] if nodes.draws(node) else []
            if not nodes.is_built_in(node):
                orders += ["effects", device, torch.device("cpu")]
            written = _memory_of(node.all_input_nodes[0]) if nodes.is_mutation(node) else ()
            stage = max([stage, *(latest[it] for it in (*orders, *written))])
            stage = _stage_of(node, device, stage, tell)
            latest.update({it: max(latest[it], stage) for it in (*orders, *read)})
        stages[node] = stage
    return stages


def _stage_of(node: Node, device: torch.device, earliest: int, tell: Callable[[str, Node], object]) -> int:
    reason = nodes.obstacle(node, device)
    foreign = set().union(*map(nodes.devices, node.all_input_nodes)) - {device}
    if reason is None and nodes.is_transfer(node, torch.device("cpu"), device):
        kind = Kind.UPLOAD
    elif reason is None and not foreign:
        kind = Kind.CAPTURED
    else:
        kind = Kind.OUTSIDE
        tell(reason or f"{nodes.name_of(node)} reads a tensor on {foreign.pop()}", node)
    if earliest == _LAST or nodes.depends_on_values(node):
        return _LAST
    # Inductor computes a new value in its input's place only if it sees the copy into that input.
    if nodes.is_mutation(node) and earliest % 3 == Kind.OUTSIDE:
        return earliest
    earliest = max(earliest, 0)
    return earliest + (kind - earliest) % 3


def split(module: GraphModule, stages: dict[Node, int]) -> list[Stage]:
    """Views and sizes are worked out anew in each stage, so that a stage knows which of its tensors share memory."""
    graph, output = module.graph, module.graph.output_node()
    members: dict[int, list[Node]] = defaultdict(list)
    needed: set[Node] = set()

    def hand_on(node: Node, before: int) -> None:
        """Makes it some stage's output, if it is no input."""
        if node.op == "placeholder" or node in needed:
            return
        needed.add(node)
        if nodes.is_free(node):
            is_with_its_base = stages[node] >= 0 and stages[node] % 3 != Kind.UPLOAD
            members[stages[node] if is_with_its_base else before].append(node)

    for node in graph.nodes:
        if node.op == "call_function" and not nodes.is_free(node):
            members[stages[node]].append(node)
            if stages[node] % 3 == Kind.UPLOAD:
                hand_on(node.all_input_nodes[0], stages[node] - 1)
    for node in output.all_input_nodes:
        hand_on(node, _LAST)

    order = {node: index for index, node in enumerate(graph.nodes)}
    contents = {stage: sorted(_with_free_sources(members[stage]), key=order.__getitem__) for stage in sorted(members)}
    inputs = {stage: _inputs_of(content, graph, stage) for stage, content in contents.items()}
    needed.update(node for stage in inputs.values() for node in stage)
    made: list[Stage] = []
    for stage, content in contents.items():
        if stage % 3 == Kind.UPLOAD:
            made += [Stage(Kind.UPLOAD, node.all_input_nodes, [node], None) for node in members[stage]]
        else:
            outputs = [node for node in members[stage] if node in needed]
            made.append(
                Stage(Kind(stage % 3), inputs[stage], outputs, _extract(module, inputs[stage], content, outputs))
            )
    return made


def _with_free_sources(members: list[Node]) -> set[Node]:
    found, waiting = set(members), list(members)
    while waiting:
        more = [it for it in waiting.pop().all_input_nodes if nodes.is_free(it) and it not in found]
        found.update(more)
        waiting += more
    return found


def _inputs_of(content: list[Node], graph: Graph, stage: int) -> list[Node]:
    """Every stage is given the sizes, which Inductor needs even where no node names them."""
    sizes = [it for it in graph.find_nodes(op="placeholder") if isinstance(it.meta.get("val"), torch.SymInt)]
    sizes = [it for it in sizes if stage == _LAST or not nodes.depends_on_values(it)]
    inside = set(content)
    return list(dict.fromkeys([*sizes, *(it for node in content for it in node.all_input_nodes if it not in inside)]))


def _extract(module: GraphModule, inputs: list[Node], content: list[Node], outputs: list[Node]) -> GraphModule:
    graph, copies = Graph(), {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta.update(node.meta if node.op == "placeholder" else {"val": node.meta.get("val")})
    for node in content:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(map_arg(tuple(outputs), copies.__getitem__))
    return GraphModule(module, graph)


def copy_of(module: GraphModule) -> GraphModule:
    """Unlike a deep copy, it shares the constants and the fake tensors."""
    graph, copies = Graph(), dict[Node, Node]()
    graph.output(graph.graph_copy(module.graph, copies)).meta.update(module.graph.output_node().meta)
    return GraphModule(module, graph)
