"""What all the graphs of one GPU share."""

import functools
import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from .. import _native
from ._choose import fits

# So many are uploaded, and then doubled on the GPU.
_WIPED_BYTES = 1 << 16


class Lane:
    """Graphs have fixed buffers, so they run one after another, whatever the thread or the stream."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.lock = threading.RLock()
        self.stream = torch.cuda.current_stream(device)
        self.raw_stream = self.stream.cuda_stream
        self.side_stream = torch.cuda.Stream(device)
        self.workspace_pool = torch.cuda.graph_pool_handle()
        self.held_bytes = 0
        self.may_have_waste = False
        # Where the memory starts that graphs lend as outputs.
        self.lent: set[int] = set()

    @functools.cached_property
    def gpu(self) -> _native.Gpu:
        # This also gives the thread its context.
        self.stream.synchronize()
        return _native.Gpu()

    def follow(self) -> None:
        """Moves to the caller's stream. Call it with the lock held."""
        if torch._C._cuda_getCurrentRawStream(self.device.index) != self.raw_stream:
            earlier, self.stream = self.stream, torch.cuda.current_stream(self.device)
            self.raw_stream = self.stream.cuda_stream
            self.stream.wait_stream(earlier)

    def copy(self, copies: list[tuple[int, int, int]]) -> None:
        if copies:
            self.gpu.copy(self.raw_stream, copies)

    def wipe(self, graph: torch.cuda.CUDAGraph) -> None:
        """Fills a graph's memory with zeros, so that it holds only what a replay puts there."""
        zeros = torch.zeros(_WIPED_BYTES, dtype=torch.uint8, device="cpu").to(self.device)
        for start, size in self.segments(graph):
            copies, done = [(start, zeros.data_ptr(), min(size, _WIPED_BYTES))], _WIPED_BYTES
            while done < size:
                copies.append((start + done, start, min(done, size - done)))
                done *= 2
            self.copy(copies)

    def has_room(self, more: int) -> bool:
        usable = torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved(self.device)
        return fits(self.held_bytes + more, torch.cuda.max_memory_allocated(self.device), usable)

    def segments(self, graph: torch.cuda.CUDAGraph | None = None) -> list[tuple[int, int]]:
        """The start and size of torch's memory, or of a graph's own."""
        pool = None if graph is None else tuple(graph.pool())
        segments = (it for it in torch.cuda.memory_snapshot() if pool in (None, tuple(it["segment_pool_id"])))
        return [(it["address"], it["total_size"]) for it in segments]

    def release_memory(self) -> None:
        """A dropped graph's memory is no use to anything else until this."""
        if self.may_have_waste:
            self.may_have_waste = False
            self.stream.synchronize()
            torch.cuda.empty_cache()

    def capture(self, work: Callable[[], Any]) -> tuple[torch.cuda.CUDAGraph, Any]:
        graph, self.may_have_waste = torch.cuda.CUDAGraph(keep_graph=True), True
        with self._aside():
            self._make_workspace()
            try:
                return graph, self._record(graph, work)
            finally:
                self._settle()

    @contextmanager
    def _aside(self) -> Iterator[None]:
        # Collecting another graph would spoil the capture.
        collects = gc.isenabled()
        gc.disable()
        self.side_stream.wait_stream(self.stream)
        try:
            with torch.cuda.stream(self.side_stream), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The CUDA Graph is empty")
                yield
        finally:
            self.stream.wait_stream(self.side_stream)
            if collects:
                gc.enable()

    def _record(self, graph: torch.cuda.CUDAGraph, work: Callable[[], Any]) -> Any:
        pool = torch.cuda.graph_pool_handle()
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            result = work()
        except BaseException:
            with suppress(RuntimeError):
                self._end(graph, pool)
            raise
        self._end(graph, pool)
        return result

    def _end(self, graph: torch.cuda.CUDAGraph, pool: Any) -> None:
        try:
            graph.capture_end()
        except RuntimeError:
            # Some versions leave the allocator recording.
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(self.device.index, pool)
                torch._C._cuda_releasePool(self.device.index, pool)
            raise

    def _make_workspace(self) -> None:
        """Has cuBLAS take its workspace from a pool that is never freed.

        torch lets go of a workspace when other graphs are made or dropped, though ours still point into it.
        """
        torch._C._cuda_beginAllocateCurrentThreadToPool(self.device.index, self.workspace_pool)
        try:
            square = torch.empty(8, 8, device=self.device, dtype=torch.float32)
            torch.addmm(square[0], square, square @ square)
        finally:
            torch._C._cuda_endAllocateToPool(self.device.index, self.workspace_pool)

    def _settle(self) -> None:
        """Makes and drops an empty graph, which ends a failed capture for the random generator."""
        graph = torch.cuda.CUDAGraph(keep_graph=True)
        self._record(graph, lambda: None)
        graph.reset()


_lanes: dict[torch.device, Lane] = {}


def lane_of(device: torch.device) -> Lane:
    return _lanes.get(device) or _lanes.setdefault(device, Lane(device))
