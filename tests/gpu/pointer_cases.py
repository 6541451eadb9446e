"""Patches graphs of kernels from nvcc and Triton, which echo what they are given."""

import ctypes
import struct
import sys
from pathlib import Path

import torch
import triton
import triton.language as tl
from gpu_support import build
from stoker.graphs._lane import lane_of
from stoker.graphs._recording import Code, Copies, IndirectRecording

DEVICE = torch.zeros(1, device="cuda").device
HALVES = 7 | 8 << 32 | 9 << 48
driver, module, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
binary = build(
    Path(__file__).with_name("arguments.cu"), ".fatbin", "sm_{}{}".format(*torch.cuda.get_device_capability())
)
assert driver.cuModuleLoadData(ctypes.byref(module), binary.read_bytes()) == 0
assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"echo_arguments") == 0


def from_nvcc(to, first, second, third, number):
    """Two of the pointers are inside a structure."""
    table = struct.pack("ihhQQ", 7, 8, 9, second.data_ptr(), third.data_ptr())
    arguments = [struct.pack("Q", to.data_ptr()), struct.pack("Q", first.data_ptr()), table, struct.pack("Q", number)]
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    assert driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (ctypes.c_char_p * 4)(*arguments), None) == 0


@triton.jit(do_not_specialize=["halves", "number"], do_not_specialize_on_alignment=["first", "second", "third"])
def echo_arguments(to, first, halves: tl.int64, second, third, number: tl.int64):
    tl.store(to, first.to(tl.int64))
    tl.store(to + 1, halves)
    tl.store(to + 2, second.to(tl.int64))
    tl.store(to + 3, third.to(tl.int64))
    tl.store(to + 4, number)


def from_triton(to, first, second, third, number):
    echo_arguments[(1,)](to, first, HALVES, second, third, number)


def record(launch, number):
    def run(inputs):
        x, y, cleared = inputs
        # Triton adds arguments of its own, which the simulator also echoes.
        to = torch.empty(16, dtype=torch.long, device=DEVICE)
        launch(to, x, y[3:], x[5:], number(x))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        assert driver.cuMemsetD32Async(ctypes.c_uint64(cleared[2:].data_ptr()), 0, ctypes.c_size_t(4), stream) == 0
        return to, y[8:16].clone()

    def inputs():
        return [torch.ones(64).cuda() for _ in range(3)]

    launch(torch.empty(16, dtype=torch.long, device=DEVICE), *inputs(), 0)
    code = Code(run, "", DEVICE, [0, 1, 2], [], [], [], [2], False, {0, 1}, set())
    return IndirectRecording(code, lane_of(DEVICE), inputs(), Copies([0, 1, 2], {0, 1}))


for launch in (from_nvcc, from_triton):
    # An integer that equals a pointer into the first capture's input, and stays the same in the second.
    seen = []
    recording = record(launch, lambda x, seen=seen: seen.append(x.data_ptr() + 8) or seen[0])
    assert recording.copied_input_bytes == 0
    values, replays = torch.arange(1024.0), []
    pool = values.cuda()
    for x, y in ((pool[:64], pool[64:128]), (pool[512:576], pool[512:576]), (pool[128:192].clone(), pool[:64])):
        cleared = torch.ones(64).cuda()
        replays.append((x, y, cleared, *recording.replay([x, y, cleared])))
    # No replay had to end before the next was patched.
    for x, y, cleared, echo, copy in replays:
        assert echo.tolist()[:5] == [x.data_ptr(), HALVES, y[3:].data_ptr(), x[5:].data_ptr(), seen[0]]
        assert copy.cpu().equal(y.cpu()[8:16]) and cleared.tolist()[:7] == [1, 1, 0, 0, 0, 0, 1]

    # Less aligned than in the capture: the kernel gets a copy, and what it changes is copied back.
    cleared = torch.ones(65).cuda()[1:]
    echo, copy = recording.replay([pool[4:68], pool[1:65], cleared])
    assert echo.tolist()[0] % 256 == 0 and copy.cpu().equal(values[9:17]) and cleared.tolist()[1:3] == [1, 0]

    for disguise in (lambda x: x.data_ptr() >> 4, lambda x: x.data_ptr() - 16, lambda x: x.data_ptr() | 1 << 60):
        try:
            record(launch, disguise)
            sys.exit("a disguised pointer was missed")
        except RuntimeError as error:
            assert "is no plain pointer" in str(error), error
print("passed")
