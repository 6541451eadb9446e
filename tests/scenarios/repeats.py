"""Results that repeat from epoch to epoch are cached, and follow every change of a file or an argument."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from harness import FILES, JPEGS, fetched, load, main, scenario
from torchvision import transforms as t

FILTERS = t.InterpolationMode


def epochs(steps, paths, count=3):
    return [fetched(lambda path: steps(load(path)), paths, batch_size=4) for _ in range(count)]


@scenario
def changed_arguments():
    resizes = [t.Resize(40), t.Resize(41), t.Resize(41, FILTERS.LANCZOS)]
    return [epochs(t.Compose([resize, t.RandomCrop(32), t.ToTensor()]), FILES) for resize in resizes]


@scenario
def computed_on_the_spot():
    return epochs(lambda image: np.array(image.resize((30, 20))), FILES)


@scenario
def changed_files():
    """They keep their path, inode, length and modification time."""
    steps, results = t.Compose([t.Resize(50), t.CenterCrop(40), t.ToTensor()]), []
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(shutil.copy(path, folder)) for path in JPEGS]
        for _ in range(2):
            results.append(epochs(steps, paths))
            for path in paths:
                before, contents = path.stat(), bytearray(path.read_bytes())
                contents[contents.index(b"\xff\xdb") + 5] += 9
                path.write_bytes(contents)
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert results[0][0] != results[1][0]
    return results


@scenario
def cheap_batches_show_in_a_profile():
    batches = iter(torch.utils.data.DataLoader(range(1000)))
    first = [next(batches) for _ in range(500)]
    with torch.autograd.profiler.profile() as profile:
        rest = [next(batches) for _ in range(3)]
    annotations = [event.name for event in profile.function_events if "DataLoader" in event.name]
    return torch.cat(first + rest), annotations, batches._num_yielded


if __name__ == "__main__":
    main()
