"""tf.data, with a thread a core, since autotuning stalls the end of each epoch for seconds.

Its resize is not antialiased, which is faster. It has no MP3 decoder.
"""

from typing import Any

import tensorflow as tf
import workloads as w


def _finish(samples: Any, function: Any, batch: int | None = w.BATCH) -> Any:
    options = tf.data.Options()
    options.autotune.enabled = False
    results = samples.map(function, w.THREADS, deterministic=False)
    return (results.batch(batch) if batch else results).prefetch(2).with_options(options)


def _paths(folder: str) -> Any:
    files = w.files(folder)
    return tf.data.Dataset.from_tensor_slices(files).shuffle(len(files))


def _window(shape: Any) -> Any:
    options = {"min_object_covered": 0, "max_attempts": 10, "use_image_if_no_bounding_boxes": True}
    return tf.image.sample_distorted_bounding_box(shape, tf.zeros([0, 0, 4]), area_range=(0.08, 1), **options)[:2]


def _crop(path: Any) -> Any:
    """Decoding is fused with the crop."""
    file = tf.io.read_file(path)
    start, size = _window(tf.io.extract_jpeg_shape(file))
    return tf.io.decode_and_crop_jpeg(file, tf.concat([start[:2], size[:2]], 0), channels=3)


def _decode(path: Any) -> Any:
    return tf.io.decode_jpeg(tf.io.read_file(path), channels=3)


def _resized(image: Any, size: int) -> Any:
    return tf.image.random_flip_left_right(tf.image.resize(image, (size, size)))


def imagenet(folder: str) -> Any:
    return _finish(_paths(folder), lambda path: ((_resized(_crop(path), 224) - w.MEAN_255) / w.STD_255, 0))


def cached(folder: str) -> Any:
    def augment(image: Any) -> Any:
        crop = tf.ensure_shape(tf.slice(image, *_window(tf.shape(image))), (None, None, 3))
        return (_resized(crop, 224) - w.MEAN_255) / w.STD_255, 0

    return _finish(_paths(folder).map(_decode, w.THREADS).cache().shuffle(1024), augment)


def simclr(folder: str) -> Any:
    def load(path: Any) -> Any:
        image = _resized(_crop(path), 244) * tf.random.uniform((), 0.9 / 255, 1.1 / 255)
        image = tf.image.random_saturation(tf.image.random_contrast(image, 0.9, 1.1), 0.9, 1.1)
        gray = tf.image.rgb_to_grayscale(tf.image.random_hue(image, 0.1))[None]
        weights = tf.nn.softmax(-0.5 * (tf.range(-5.0, 6.0) / tf.random.uniform((), 0.1, 2)) ** 2)
        for shape in ((11, 1, 1, 1), (1, 11, 1, 1)):
            gray = tf.nn.conv2d(gray, tf.reshape(weights, shape), 1, "SAME")
        return (gray[0] - w.GRAY_MEAN) / w.GRAY_STD, 0

    return _finish(_paths(folder), load)


def ssd(folder: str) -> Any:
    """Its crop asks that a share of some box be covered, which is as near as it has to an overlap. Not batched."""

    def sometimes(function: Any, image: Any) -> Any:
        return tf.cond(tf.random.uniform(()) < 0.5, lambda: function(image), lambda: image)

    def load(path: Any, boxes: Any) -> Any:
        image = _decode(path)
        size = tf.cast(tf.shape(image)[:2], tf.float32)
        canvas = tf.floor(size * tf.maximum(1.0, tf.random.uniform((), -2, 4)))
        offset = tf.floor((canvas - size) * tf.random.uniform([2]))
        image = tf.image.pad_to_bounding_box(image, *tf.unstack(tf.cast(tf.concat([offset, canvas], 0), tf.int32)))
        boxes = (boxes + tf.tile(offset, [2])) / tf.tile(canvas, [2])
        options = {"aspect_ratio_range": (0.5, 2), "area_range": (0.09, 1), "max_attempts": 40}
        start, extent, window = tf.image.sample_distorted_bounding_box(tf.shape(image), boxes[None], **options)
        low, high = tf.tile(window[0, 0, :2], [2]), tf.tile(window[0, 0, 2:], [2])
        boxes = tf.clip_by_value((boxes - low) / (high - low), 0, 1)
        boxes = boxes[tf.reduce_all(boxes[:, 2:] > boxes[:, :2], 1)]
        image = tf.image.random_flip_left_right(tf.ensure_shape(tf.slice(image, start, extent), (None, None, 3)))
        image = sometimes(lambda it: it * tf.random.uniform((), 0.875, 1.125), tf.cast(image, tf.float32) * (1 / 255))
        image = sometimes(lambda it: tf.image.random_contrast(it, 0.5, 1.5), image)
        image = sometimes(lambda it: tf.image.random_saturation(it, 0.5, 1.5), image)
        return sometimes(lambda it: tf.image.random_hue(it, 0.05), image)[None], boxes

    paths = w.files(folder)
    return _finish(tf.data.Dataset.from_tensor_slices((paths, [w.boxes(path) for path in paths])), load, None)


def text(folder: str) -> Any:
    """The tokenizer is called from the graph, a batch at a time."""
    from . import in_python

    encode, table = in_python.token_ids(), tf.Variable(w.embeddings())

    def load(lines: Any) -> Any:
        ids = tf.numpy_function(lambda it: in_python.padded([encode(line.decode()) for line in it]), [lines], tf.int64)
        return (tf.gather(table, ids),)

    return _finish(tf.data.TextLineDataset(w.files(folder)).batch(w.TEXT_BATCH), load, None)
