"""Hugging Face's image processors, in both back ends."""

import os
import random
from collections import UserDict
from pathlib import Path

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

import numpy as np
import torch
import transformers
from harness import FILES, JPEGS, attempt, fetched, load, main, scenario
from PIL import Image
from transformers import image_processing_backends

SMALL = {
    "ViT": {"size": 40},
    "CLIP": {"size": {"shortest_edge": 37}, "crop_size": 32},
    "Siglip": {"size": {"height": 32, "width": 48}},
    "Detr": {"size": {"shortest_edge": 48, "longest_edge": 80}},
    "Qwen2VL": {"size": {"shortest_edge": 28 * 28, "longest_edge": 84 * 84}},
}
BACKENDS = ("", "Pil")


def processor_for(name, backend, **options):
    return getattr(transformers, f"{name}ImageProcessor{backend}")(**{**SMALL[name], **options})


def plain(value):
    """With the classes and the strides that a digest leaves out."""
    if isinstance(value, dict | UserDict):
        return {"class": type(value).__name__, **{key: plain(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return (type(value).__name__, value, value.strides) if isinstance(value, np.ndarray) else value


def annotations(image):
    width, height = image.size
    boxes = [[random.uniform(0, width / 2), random.uniform(0, height / 2), width / 3, height / 3] for _ in range(3)]
    objects = [
        {"bbox": box, "area": box[2] * box[3], "category_id": index, "segmentation": [[*box[:2], 5, 9, width, 9]]}
        for index, box in enumerate(boxes)
    ]
    return {"image_id": 7, "annotations": objects}


def in_collate_fn(name, backend):
    def run():
        processor = processor_for(name, backend)

        def collate(images):
            options = {"annotations": [annotations(it) for it in images]} if name == "Detr" else {}
            return plain(processor(images=images, return_tensors="pt", **options))

        return fetched(load, JPEGS[:9], batch_size=3, collate_fn=collate)

    scenario(run, name=f"{name}{backend}", native=None if name == "Qwen2VL" else 1)


for name in SMALL:
    for backend in BACKENDS:
        in_collate_fn(name, backend)


@scenario(native=1)
def in_a_data_set_with_a_worker():
    processors = [processor_for("CLIP", backend) for backend in BACKENDS]

    def sample(path):
        return [it(Image.open(path), return_tensors="pt")["pixel_values"][0] for it in processors]

    return fetched(sample, JPEGS[:8], batch_size=4, num_workers=1, collate_fn=None)


@scenario
def arguments_and_inputs():
    choices = {
        "return_tensors": [None, "np", "pt", "pt"],
        "do_resize": [True, True, False],
        "resample": [0, 1, 2, 3],
        "do_center_crop": [False, True],
        "crop_size": [20, {"height": 21, "width": 300}],
        "do_rescale": [True, True, False],
        "do_normalize": [True, True, False],
        "image_std": [[0.2, 0.3, 0.4], [0.2, 0.3, 0.4], 0.25, [0.0, 1.0, 1.0], [1.0, 2.0]],
        "do_convert_rgb": [True, False],
        "do_pad": [True, False],
        "disable_grouping": [None, False],
    }
    inputs = [
        Image.open,
        load,
        lambda path: load(path).convert("L"),
        lambda path: np.array(load(path)),
        lambda path: np.array(load(path))[:, ::-1],
        lambda path: np.array(load(path)).transpose(2, 0, 1).copy(),
        lambda path: np.array(load(path)) / 255,
        lambda path: torch.from_numpy(np.array(load(path))).permute(2, 0, 1),
    ]
    processors = [processor_for(name, backend) for name in ("ViT", "CLIP", "Detr") for backend in BACKENDS]

    def sample(_):
        options = {key: random.choice(values) for key, values in choices.items() if random.random() < 0.4}
        images = [random.choice(inputs)(path) for path in random.sample(FILES, random.randint(1, 2))]
        return plain(random.choice(processors)(images, **options)), images

    return fetched(lambda case: attempt(sample, case), range(150), batch_size=10)


@scenario
def masks():
    def sample(path):
        image = load(path)
        options = {"annotations": [annotations(image)], "pad_size": {"height": 90, "width": 85}, "return_tensors": "pt"}
        return [plain(processor_for("Detr", it)(image, return_segmentation_masks=True, **options)) for it in BACKENDS]

    return fetched(sample, JPEGS[:2])


@scenario
def subclasses_and_patches_see_real_arrays():
    seen = []

    def noting(stock):
        def method(self, image, *arguments, **keywords):
            seen.append((type(image).__name__, bytes(memoryview(np.ascontiguousarray(image)))))
            return stock(self, image, *arguments, **keywords)

        return method

    kind = transformers.ViTImageProcessorPil
    subclass = type("Subclass", (kind,), {"normalize": noting(kind.normalize)})(size=24)
    processor, own = kind(size=24), kind(size=24)
    own.rescale = noting(kind.rescale).__get__(own)

    def run(*processors):
        return fetched(lambda path: [plain(it(load(path), return_tensors="pt")) for it in processors], JPEGS[:2])

    results = run(subclass, own, processor)
    stock = image_processing_backends.np_normalize
    image_processing_backends.np_normalize = noting(lambda _, *more, **keywords: stock(*more, **keywords)).__get__(own)
    results += run(processor)
    image_processing_backends.np_normalize = stock
    assert len(seen) == 6
    return results, seen


def with_defaults(kind):
    def collate(images):
        return attempt(lambda: plain(kind()(images, return_tensors="pt")))

    return fetched(load, JPEGS[:2], batch_size=2, collate_fn=collate)


def every_processor():
    """Each with its defaults, whether or not they take these images."""
    results = {}
    for file in sorted(Path(transformers.__file__).parent.glob("models/*/image_processing_*.py")):
        name = f"transformers.models.{file.parent.name}.{file.stem}"
        module = attempt(__import__, name, None, None, ["__all__"])
        for kind in getattr(module, "__all__", ()):
            if "ImageProcessor" in kind and not kind.endswith("Kwargs"):
                results[kind] = with_defaults(getattr(module, kind))
    assert len(results) > 200
    return results


if "TEST_EVERY_PROCESSOR" in os.environ:
    scenario(every_processor)

if __name__ == "__main__":
    main()
