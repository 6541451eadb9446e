"""Grain, on threads, which spares it copying between processes."""

from typing import Any

import grain
import workloads as w

from . import in_python


def load(folder: str, work: str) -> Any:
    samples = getattr(in_python, work)(folder)
    dataset = grain.MapDataset.source(samples).shuffle(seed=0).batch(samples.batch, batch_fn=samples.collate)
    batches = dataset.to_iter_dataset(grain.ReadOptions(num_threads=w.THREADS, prefetch_buffer_size=2 * w.THREADS))
    return w.Epochs(lambda: ([batch] for batch in batches))
