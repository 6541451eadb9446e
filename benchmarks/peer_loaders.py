"""The ImageNet recipe in DALI, tf.data and SPDL, each as its documentation advises for speed on a CPU.

Each gives normalized float batches, but not Pillow's pixels.
"""

import math
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

BATCH = 64
THREADS = len(os.sched_getaffinity(0))
MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


class _Epochs:
    def __init__(self, epoch: Callable[[], Iterator[Any]]) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        return self.epoch()


def _files(folder: str) -> list[str]:
    return sorted(map(str, Path(folder).glob("*/*.jpg")))


def dali(folder: str) -> Any:
    """Decoding fused with the crop, and the flip fused with normalization."""
    from nvidia.dali import fn, pipeline_def, types

    def graph() -> Any:
        files, labels = fn.readers.file(file_root=folder, random_shuffle=True, initial_fill=BATCH)
        images = fn.decoders.image_random_crop(files, device="cpu", output_type=types.RGB, num_attempts=10)
        images = fn.resize(images, size=(224, 224), interp_type=types.INTERP_LINEAR, antialias=True)
        return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=fn.random.coin_flip()), labels

    batches = len(_files(folder)) // BATCH

    def epoch() -> Iterator[Any]:
        # Built here, so that nothing is prefetched before the clock starts, and scheduled so that nothing is after.
        pipeline = pipeline_def(graph)(batch_size=BATCH, num_threads=THREADS, device_id=None, prefetch_queue_depth=2)
        pipeline.build()
        pipeline.schedule_run()
        for index in range(batches):
            yield pipeline.share_outputs()
            pipeline.release_outputs()
            if index + 2 < batches:
                pipeline.schedule_run()

    return _Epochs(epoch)


def tf_data(folder: str) -> Any:
    """Decoding fused with the crop, and a thread a core, since autotuning stalls the end of each epoch for
    seconds. Its resize is not antialiased, which is faster."""
    import tensorflow as tf

    def load(path: Any) -> Any:
        file = tf.io.read_file(path)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(file),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.io.decode_and_crop_jpeg(file, tf.concat([start[:2], size[:2]], 0), channels=3)
        return (tf.image.random_flip_left_right(tf.image.resize(image, (224, 224))) - MEAN) / STD, 0

    files = _files(folder)
    images = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files))
    options = tf.data.Options()
    options.autotune.enabled = False
    return images.map(load, THREADS, deterministic=False).batch(BATCH).prefetch(2).with_options(options)


def spdl(folder: str) -> Any:
    """Threads that run FFmpeg, with the crop, resize and flip in its filter graph; normalization a batch at a time."""
    import spdl.io
    import torch
    from spdl.pipeline import PipelineBuilder

    torch.set_num_threads(1)
    mean, std = torch.tensor(MEAN).view(3, 1, 1), torch.tensor(STD).view(3, 1, 1)

    def decode(path: str) -> Any:
        # The same distribution of areas as torchvision's, given that it redraws a crop that doesn't fit.
        area, ratio = random.uniform(0.08, 0.78), math.exp(random.uniform(-0.288, 0.288))
        width, height = f"min(iw\\,sqrt(iw*ih*{area * ratio}))", f"min(ih\\,sqrt(iw*ih*{area / ratio}))"
        crop = f"crop={width}:{height}:(iw-ow)*{random.random()}:(ih-oh)*{random.random()}"
        filters = f"{crop},scale=224:224:flags=bilinear,{'hflip,' * random.randrange(2)}format=rgb24"
        return spdl.io.decode_packets(spdl.io.demux_image(path), filter_desc=filters)

    def collate(frames: list[Any]) -> Any:
        pixels = spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2)
        return [pixels.to(torch.float32, memory_format=torch.contiguous_format).sub_(mean).div_(std)]

    def epoch() -> Iterator[Any]:
        files = _files(folder)
        random.shuffle(files)
        builder = PipelineBuilder().add_source(files).pipe(decode, concurrency=THREADS).aggregate(BATCH)
        pipeline = builder.pipe(collate).add_sink(2).build(num_threads=THREADS, max_failures=0)
        with pipeline.auto_stop():
            yield from pipeline

    return _Epochs(epoch)
