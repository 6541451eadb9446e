"""torch's `DataLoader`."""

from typing import Any

import torch
import workloads as w

from . import in_python


def load(folder: str, work: str, workers: int = w.THREADS) -> Any:
    samples: Any = getattr(in_python, work)(folder)
    # The default stacks straight into shared memory.
    collate = None if samples.collate is torch.stack else samples.collate
    loader = torch.utils.data.DataLoader(samples, samples.batch, shuffle=True, num_workers=workers, collate_fn=collate)
    return w.Epochs(lambda: ([batch] for batch in loader))
