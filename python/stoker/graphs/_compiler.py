"""Takes each pass of a region from AOTAutograd, and has Inductor compile its stages."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch._guards import TracingContext, detect_fake_mode
from torch._inductor.compile_fx import compile_fx_inner, record_original_output_strides
from torch._inductor.utils import BoxedBool
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from . import _attention_seeds as attention_seeds
from . import _nodes as nodes
from ._part import Part
from ._recording import Boxed, Code
from ._report import Log
from ._rewrite import rewrite
from ._sequence import Sequenced, upload
from ._split import Kind, Stage, copy_of, number, split

# Each is compiled alone, and costs a call.
_MOST_STAGES = 100


class Compiler:
    """Of one region."""

    def __init__(
        self,
        function: tuple[str, str, int],
        candidates: tuple[str, ...],
        graph_break: tuple[str, tuple[str, int] | None] | None,
    ) -> None:
        self.function, self.candidates, self.graph_break = function, candidates, graph_break
        # The names of the parameters and buffers, which are the same in both passes.
        self.parameters: set[str] = set()

    def compile(self, module: GraphModule, examples: Sequence[Any], **options: Any) -> Boxed:
        phase = "backward" if options.get("is_backward") else "inference" if options.get("is_inference") else "forward"
        inputs = module.graph.find_nodes(op="placeholder")
        static = {inputs[index].name for index in options.get("static_input_idxs") or ()}
        log = Log(*self.function, phase)
        if phase != "backward":
            self.parameters = static
            if self.graph_break:
                log.block(*self.graph_break)
        compiled = _Pass(self, log, static, options).compile(module, examples)
        log.publish()
        # AOTAutograd looks for this on what it is given, which the wrappers around this call copy.
        call = functools.partial(compiled)
        call._boxed_call = True  # type: ignore[attr-defined]
        return call


class _Pass:
    def __init__(self, compiler: Compiler, log: Log, static: set[str], options: dict[str, Any]) -> None:
        self.compiler, self.log, self.static, self.options = compiler, log, static, options

    def compile(self, module: GraphModule, examples: Sequence[Any]) -> Boxed:
        counts = Counter(device for node in module.graph.nodes for device in nodes.devices(node))
        gpus = [device for device, _ in counts.most_common() if device.type == "cuda"]
        if not gpus:
            self.log.block("it does no work on a GPU")
            return self.plain(module, examples)
        if replayed := next(filter(nodes.replays_random_state, module.graph.nodes), None):
            self.log.block("activation checkpointing replays random numbers", nodes.place_of(replayed))
            return self.plain(module, examples)
        if aside := next(filter(nodes.chooses_stream_or_pool, module.graph.nodes), None):
            self.log.block("it uses a stream, an event or a memory pool of its own", nodes.place_of(aside))
            return self.plain(module, examples)
        self.device = gpus[0]
        visible = self.visible(module)
        try:
            stages = number(module.graph, self.device, lambda *_: None)
            is_whole = len(counts) == 1 and {*stages.values()} <= {-1, Kind.CAPTURED}
            if not is_whole:
                return self.in_stages(copy_of(module), examples)
        except Exception as error:
            self.log.rewrites.clear()
            self.log.outcomes.clear()
            self.log.block(f"it could not be split: {error}")
            return self.plain(module, examples)
        return self.captured(module, examples, visible)

    def visible(self, module: GraphModule) -> set[int]:
        """The outputs that go straight to the script. Gradients and saved tensors go to autograd."""
        count = len(module.graph.output_node().args[0])  # type: ignore[arg-type]
        if self.log.name[3] == "forward":
            metadata: Any = TracingContext.get().fw_metadata
            count = metadata.num_forward_returns + len(metadata.tokens)
        return set() if self.log.name[3] == "backward" else set(range(count))

    def inductor(self, module: GraphModule, examples: Sequence[Any]) -> Any:
        inputs = module.graph.find_nodes(op="placeholder")
        static = [index for index, node in enumerate(inputs) if node.name in self.static]
        options = {**self.options, "static_input_idxs": static, "cudagraphs": BoxedBool(False)}
        return compile_fx_inner(module, examples, **options)

    def plain(self, module: GraphModule, examples: Sequence[Any]) -> Boxed:
        seeds = attention_seeds.find(module)
        return seeds.on_cpu(self.inductor(module, examples))

    def captured(self, module: GraphModule, examples: Sequence[Any], visible: set[int]) -> Boxed:
        names = [node.name for node in module.graph.find_nodes(op="placeholder")]
        tensors = [index for index, it in enumerate(examples) if isinstance(it, torch.Tensor)]
        sizes = [index for index, it in enumerate(examples) if isinstance(it, int | torch.SymInt)]
        is_plain = all(examples[it].device == self.device and examples[it].layout == torch.strided for it in tensors)
        if not is_plain or len(tensors) + len(sizes) < len(examples):
            self.log.block("an input is neither a size nor a dense tensor on the GPU")
            return self.plain(module, examples)
        if all(node.op != "call_function" or nodes.is_free(node) for node in module.graph.nodes):
            self.log.block("it launches no kernel")
            return self.plain(module, examples)
        if beyond := next(filter(nodes.reads_beyond_an_input, module.graph.nodes), None):
            self.log.block("as_strided may read beyond an input", nodes.place_of(beyond))
            return self.plain(module, examples)
        # Inductor changes the graph.
        seeds, draws = attention_seeds.find(module), any(map(nodes.draws, module.graph.nodes))
        outputs: list[Any] = list(module.graph.output_node().args[0])  # type: ignore[arg-type]
        undefined = {at for at, it in enumerate(outputs) if isinstance(it, Node) and nodes.may_be_undefined(it)}
        compiled = self.inductor(module, examples)
        code = Code(
            run=compiled,
            name=compiled.cache_key,
            device=self.device,
            tensors=tensors,
            sizes=sizes,
            dynamic=[index for index in tensors if has_free_symbols(examples[index])],
            parameters=[index for index in tensors if names[index] in self.compiler.parameters],
            mutated=sorted(compiled.mutated_input_idxs),
            draws=draws,
            visible=visible,
            undefined=undefined,
        )
        return Part(code, seeds, self.compiler.candidates, self.log)

    def in_stages(self, module: GraphModule, examples: Sequence[Any]) -> Boxed:
        log, graph = self.log, module.graph
        rewrite(graph, self.device, lambda reason, node: log.rewrites.append(log.finding(reason, nodes.place_of(node))))
        outside: dict[Any, str] = {}
        numbers = number(graph, self.device, lambda reason, node: outside.setdefault(nodes.place_of(node), reason))
        stages = split(module, numbers)
        for place, reason in outside.items():
            log.block(reason, place)
        if sum(stage.kind != Kind.UPLOAD for stage in stages) > _MOST_STAGES:
            raise ValueError(f"it has more than {_MOST_STAGES} stages")
        inputs = graph.find_nodes(op="placeholder")
        outputs: list[Any] = list(graph.output_node().args[0])  # type: ignore[arg-type]
        visible = {outputs[index] for index in self.visible(module)}
        values = dict(zip(inputs, examples, strict=True))
        calls = [self.stage(stage, values, visible) for stage in stages]
        # The backward pass is compiled for the strides that the saved tensors really have.
        if (reported := TracingContext.get().output_strides) is not None:
            results = (values[it] if isinstance(it, Node) and it.op != "placeholder" else None for it in outputs)
            reported += [it.stride() if isinstance(it, torch.Tensor) else None for it in results]
        return Sequenced(inputs, stages, calls, outputs)

    def stage(self, stage: Stage, values: dict[Node, Any], visible: set[Node]) -> Boxed:
        """Adds examples of its outputs to `values`."""
        examples = [values[node] for node in stage.inputs]
        if stage.module is None:
            with detect_fake_mode(examples):  # type: ignore[union-attr]
                values[stage.outputs[0]] = examples[0].to(self.device)
            return functools.partial(upload, self.device)
        values.update((node, node.meta["val"]) for node in stage.outputs)
        # Inductor keeps the strides only of outputs that are marked so.
        stage.module.graph.output_node().meta["user_visible_output_idxs"] = list(range(len(stage.outputs)))
        record_original_output_strides(stage.module)
        with TracingContext.report_output_strides():
            if stage.kind == Kind.OUTSIDE:
                return self.plain(stage.module, examples)
            shown = {index for index, node in enumerate(stage.outputs) if node in visible}
            return self.captured(stage.module, examples, shown)
