"""Ray Data, on a local cluster that is started before the clock. Tasks make whole batches."""

import os
from typing import Any

import numpy
import workloads as w

os.environ.update(RAY_USAGE_STATS_ENABLED="0", PYTHONPATH=os.path.dirname(os.path.dirname(__file__)))

_samples: dict[tuple[str, str], Any] = {}


def _once(folder: str, work: str) -> Any:
    from . import in_python

    if (folder, work) not in _samples:
        _samples[folder, work] = getattr(in_python, work)(folder)
    return _samples[folder, work]


def _batch(rows: Any, folder: str, work: str) -> Any:
    samples = _once(folder, work)
    batch = samples.collate([samples[index] for index in rows["id"]])
    if samples.collate is not list:
        return {"sample": batch.numpy()}
    ragged = numpy.empty(len(batch), object)
    ragged[:] = [(it["image"] if isinstance(it, dict) else it).numpy() for it in batch]
    return {"sample": ragged}


def load(folder: str, work: str) -> Any:
    import ray

    if not ray.is_initialized():
        ray.init("local", num_cpus=w.THREADS, include_dashboard=False, log_to_driver=False, object_store_memory=1 << 30)
    ray.data.DataContext.get_current().enable_progress_bars = False
    samples = _once(folder, work)
    indexes: Any = ray.data.range(len(samples), override_num_blocks=len(samples) // max(64, samples.batch))
    dataset = indexes.map_batches(_batch, batch_size=samples.batch, fn_args=(folder, work))
    return w.Epochs(lambda: ([batch["sample"]] for batch in dataset.iter_batches(batch_size=None)))
