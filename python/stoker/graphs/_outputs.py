"""Turns what a graph leaves in its own memory into outputs that no replay overwrites.

An output is either copied out, or lent. A graph is replayed only once nothing holds what it lent.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._memory import MOST_ALIGNMENT, extent, over, storage_start


class _Block:
    """One allocation of the graph's, and the outputs that are in it."""

    def __init__(self, outputs: Mapping[int, torch.Tensor]) -> None:
        first = next(iter(outputs.values()))
        self.positions = set(outputs)
        self.storage = first.untyped_storage()
        self.address = self.storage.data_ptr()
        starts = [self.address + it.storage_offset() * it.element_size() for it in outputs.values()]
        # A copy keeps the alignment that later code was compiled for.
        self.start = int(min(starts)) // MOST_ALIGNMENT * MOST_ALIGNMENT
        self.bytes = (
            int(max(start + extent(it) for start, it in zip(starts, outputs.values(), strict=True))) - self.start
        )
        self.offsets = {position: int(start) - self.start for position, start in zip(outputs, starts, strict=True)}
        self.base = over(first, -self.offsets[next(iter(outputs))], first.dtype, (0,), (1,), (False, False))
        self.elements = -(-self.bytes // first.element_size())

    def uses(self) -> tuple[int, int, int]:
        """Changes while a tensor or the script holds the memory, or if it has been resized."""
        return torch._C._storage_Use_Count(self.storage._cdata), sys.getrefcount(self.storage), self.storage.data_ptr()


class Outputs:
    def __init__(self, outputs: Sequence[Any], inputs: Sequence[Any], copied: set[int], lendable: set[int]) -> None:
        """`outputs` and `inputs` are those of the capture. Call `settle` once they are gone.

        `copied` has positions among the outputs, and `lendable` those of inputs that the graph owns.
        """
        self.constants = [None if isinstance(it, torch.Tensor) else it for it in outputs]
        # An output's position, and that of the very same tensor among the inputs or the earlier outputs.
        self.passed: list[tuple[int, int]] = []
        self.repeated: list[tuple[int, int]] = []
        # An output's position, that of the input whose memory it shares, and the arguments of `over`.
        self.views: list[tuple[int, int, tuple[Any, ...]]] = []
        given = {id(it): index for index, it in enumerate(inputs)}
        sharing: dict[int, list[int]] = {}
        for index, it in enumerate(inputs):
            if isinstance(it, torch.Tensor):
                sharing.setdefault(it.untyped_storage()._cdata, []).append(index)
        seen: dict[int, int] = {}
        groups: dict[int, dict[int, torch.Tensor]] = {}
        for position, it in enumerate(outputs):
            if not isinstance(it, torch.Tensor):
                continue
            if not it.is_cuda or it.layout != torch.strided or it._is_zerotensor():
                raise RuntimeError("an output is not a plain tensor on the GPU")
            memory = it.untyped_storage()._cdata
            is_given = memory in sharing and (position in copied or sharing[memory][0] not in lendable)
            if is_given and id(it) in given:
                self.passed.append((position, given[id(it)]))
            elif seen.setdefault(id(it), position) != position:
                self.repeated.append((position, seen[id(it)]))
            elif is_given and it.numel():
                index = sharing[memory][0]
                self.views.append(
                    (position, index, _layout(it, it.data_ptr() - inputs[index].data_ptr(), inputs[index]))
                )
            else:
                groups.setdefault(memory, {})[position] = it
        copied = copied | {earlier for position, earlier in self.repeated if position in copied}
        blocks = [_Block(group) for group in groups.values()]
        self.layouts = {
            position: _layout(outputs[position], offset, it.base)
            for it in blocks
            for position, offset in it.offsets.items()
        }
        self.copied = [it for it in blocks if it.positions & copied]
        self.lent = [it for it in blocks if not it.positions & copied]
        self.lent_starts = {it.address for it in self.lent}
        self.copied_bytes = sum(it.bytes for it in self.copied)

    def settle(self) -> None:
        self.idle = [it.uses() for it in self.lent]

    def held(self) -> set[int]:
        """The positions of lent outputs that are still in use."""
        uses = [it.uses() for it in self.lent]
        if uses == self.idle:
            return set()
        return {it for block, a, b in zip(self.lent, uses, self.idle, strict=True) if a != b for it in block.positions}

    def hand_out(self, inputs: Sequence[Any], copies: list[tuple[int, int, int]]) -> list[Any]:
        """Adds to `copies` those that must follow the replay."""
        results, layouts = self.constants.copy(), self.layouts
        for block in self.lent:
            for position in block.positions:
                results[position] = over(block.base, *layouts[position])
        for block in self.copied:
            base = block.base.new_empty(block.elements)
            copies.append((storage_start(base), block.start, block.bytes))
            for position in block.positions:
                results[position] = over(base, *layouts[position])
        for position, index in self.passed:
            results[position] = inputs[index]
        for position, index, layout in self.views:
            results[position] = over(inputs[index], *layout)
        for position, earlier in self.repeated:
            results[position] = results[earlier]
        return results


def _layout(tensor: torch.Tensor, offset: int, base: torch.Tensor) -> tuple[Any, ...]:
    bits = tensor.is_conj(), tensor.is_neg()
    has_bits = any(bits) or base.is_conj() or base.is_neg()
    return offset, tensor.dtype, tuple(tensor.shape), tensor.stride(), bits if has_bits else None
