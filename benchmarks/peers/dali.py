"""DALI on CPU. It has no MP3 decoder, tokenizer or cache there."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy
import workloads as w
from nvidia.dali import fn, math, pipeline_def, types


def _run(graph: Callable[[], Any], folder: str, batch: int = w.BATCH) -> Any:
    batches = len(w.files(folder)) // batch

    def epoch() -> Iterator[Any]:
        # Built here, so that nothing is prefetched before the clock starts, and scheduled so that nothing is after.
        pipeline = pipeline_def(graph)(batch_size=batch, num_threads=w.THREADS, device_id=None, prefetch_queue_depth=2)
        pipeline.build()
        pipeline.schedule_run()
        for index in range(batches):
            yield pipeline.share_outputs()
            pipeline.release_outputs()
            if index + 2 < batches:
                pipeline.schedule_run()

    return w.Epochs(epoch)


def _crops(folder: str, size: int) -> Any:
    """Decoding is fused with the crop."""
    files, labels = fn.readers.file(file_root=folder, random_shuffle=True, initial_fill=w.BATCH)
    images = fn.decoders.image_random_crop(files, device="cpu", output_type=types.RGB, num_attempts=10)
    return fn.resize(images, size=(size, size), interp_type=types.INTERP_LINEAR, antialias=True), labels


def _uniform(low: float, high: float) -> Any:
    return fn.random.uniform(range=(low, high))


def imagenet(folder: str) -> Any:
    def graph() -> Any:
        images, labels = _crops(folder, 224)
        return fn.crop_mirror_normalize(images, mean=w.MEAN_255, std=w.STD_255, mirror=fn.random.coin_flip()), labels

    return _run(graph, folder)


def simclr(folder: str) -> Any:
    """The jitter is one matrix, and the flip is fused with normalization."""

    def graph() -> Any:
        images, labels = _crops(folder, 244)
        factors = {name: _uniform(0.9, 1.1) for name in ("brightness", "contrast", "saturation")}
        images = fn.color_twist(images, hue=_uniform(-36, 36), **factors)
        images = fn.color_space_conversion(images, image_type=types.RGB, output_type=types.GRAY)
        images = fn.gaussian_blur(images, window_size=11, sigma=_uniform(0.1, 2))
        statistics = {"mean": [255 * w.GRAY_MEAN], "std": [255 * w.GRAY_STD]}
        return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), **statistics), labels

    return _run(graph, folder)


def ssd(folder: str) -> Any:
    """The zoom and the crop are one padded slice, the distortion is one matrix, and the flip is fused with scaling."""
    paths = w.files(folder)
    corners = numpy.array([w.boxes(path) for path in paths], "float32").reshape(-1, w.SSD_BATCH, 7, 4)

    def graph() -> Any:
        files, _ = fn.readers.file(files=paths)
        images, shape = fn.decoders.image(files, device="cpu"), fn.peek_image_shape(files, dtype=types.FLOAT)
        size = fn.stack(shape[1], shape[0])
        boxes = fn.external_source(list(corners), cycle=True) / fn.cat(size, size)
        ratio, x, y = math.max(1.0, _uniform(-2, 4)), _uniform(0, 1), _uniform(0, 1)
        boxes = fn.bbox_paste(boxes, ratio=ratio, paste_x=x, paste_y=y, ltrb=True)
        start, extent, boxes, labels = fn.random_bbox_crop(
            boxes,
            types.Constant(numpy.arange(7, dtype=numpy.int32)),
            thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
            scaling=[0.3, 1],
            aspect_ratio=[0.5, 2],
            num_attempts=40,
            all_boxes_above_threshold=False,
            bbox_layout="xyXY",
        )
        start = start * ratio - fn.stack(x, y) * (ratio - 1)
        images = fn.slice(images, start, extent * ratio, out_of_bounds_policy="pad", fill_values=[123, 117, 104])
        factors = {
            "brightness": _uniform(0.875, 1.125),
            "contrast": _uniform(0.5, 1.5),
            "saturation": _uniform(0.5, 1.5),
        }
        images, mirror = fn.color_twist(images, hue=_uniform(-18, 18), **factors), fn.random.coin_flip()
        return (
            fn.crop_mirror_normalize(images, std=[255.0], mirror=mirror),
            fn.bb_flip(boxes, horizontal=mirror, ltrb=True),
            labels,
        )

    return _run(graph, folder, w.SSD_BATCH)
