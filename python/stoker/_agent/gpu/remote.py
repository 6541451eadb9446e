"""Keeps torch away from the libraries that a remote GPU lacks."""

import os
from typing import Any

from ..._common import run


def install(torch: Any) -> None:
    if "STOKER_GPU_SERVER" not in os.environ:
        return
    _switch_cudnn_off(torch)
    # CUPTI crashes without the driver's private tables. A profiler that is told there is none times with events.
    for module in (torch.autograd, torch.autograd.profiler):
        module._supported_activities = lambda: {torch.autograd.ProfilerActivity.CPU}


def _switch_cudnn_off(torch: Any) -> None:
    """torch then uses its own kernels for convolution, recurrence and attention."""

    def switch() -> None:
        torch._C._set_cudnn_enabled(False)
        torch.backends.cuda.enable_cudnn_sdp(False)

    def announce() -> None:
        switch()
        run.note("switched cuDNN off, since it is not carried to a remote GPU; torch uses its own kernels")

    switch()
    # Scripts often set this flag themselves, before and after CUDA starts.
    type(torch.backends.cudnn).enabled = property(lambda _: torch._C._get_cudnn_enabled(), lambda *_: None)
    torch.cuda._lazy_call(announce)
