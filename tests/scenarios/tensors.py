"""torchvision's steps on tensors of every layout: images, clips and masks, recorded from the start or adopted."""

import contextlib
import json
import pickle
import random
import sys
import tempfile

import numpy as np
import torch
import torchvision.transforms.functional as v1
import torchvision.transforms.v2.functional as v2
from harness import IMAGES, JPEGS, SCALE, SEED, attempt, fetched, load, main, scenario
from torch.nn import functional as nn
from torchvision import datasets, tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms import v2 as transforms

# As in a worker, where more of torch's kernels are matched.
torch.set_num_threads(1)
STACKED = {"batch_size": 4, "collate_fn": torch.utils.data.default_collate}
FLOATS = transforms.ToDtype(torch.float32, scale=True), transforms.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.25])


def noise(draw, *shape):
    return torch.from_numpy(np.random.default_rng(draw.getrandbits(32)).integers(0, 256, shape, dtype=np.uint8))


def start(draw):
    height, width = draw.randint(92, 110), draw.randint(92, 130)
    image = load(draw.choice(JPEGS)).resize((width, height))
    return draw.choice(
        [
            lambda: v2.to_image(image),
            lambda: v2.to_image(image.convert("L")),
            lambda: v1.to_tensor(image),
            lambda: v1.to_tensor(noise(draw, height, width, draw.choice([1, 3])).numpy()),
            lambda: noise(draw, draw.choice([1, 2, 3, 3, 4, 5]), height, width),
            lambda: noise(draw, height, width, draw.choice([1, 3, 3, 4])).permute(2, 0, 1),
            lambda: noise(draw, 3, width, height).transpose(1, 2),
            lambda: noise(draw, 3, 2 * height, 2 * width)[:, 1::2, 3 : width + 3],
            lambda: noise(draw, 1, height, width).expand(3, -1, -1),
            lambda: noise(draw, draw.randint(1, 3), height, width, 3).permute(0, 3, 1, 2),
            lambda: tv_tensors.Video(noise(draw, 2, draw.choice([1, 3]), height, width)),
            lambda: noise(draw, 3, 2, height, width).transpose(0, 1),
            lambda: tv_tensors.Mask(noise(draw, *draw.choice([(), (1,), (3,), (6,)]), height, width)),
            lambda: tv_tensors.Mask(noise(draw, 2, height, width) > 99),
            lambda: tv_tensors.Mask(image.convert(draw.choice("LP")), dtype=draw.choice([None, torch.int64])),
        ]
    )()


def box(draw, it):
    height, width = it.shape[-2:]
    top, left = draw.choice([0, draw.randint(-1, height // 3)]), draw.choice([0, draw.randint(-1, width // 3)])
    return top, left, height - top - draw.choice([0, 7, -1, 0, 9]), width - left - draw.choice([0, 5])


def size(draw, it):
    return [
        draw.choice([side, 2 * side, side // 2 + 1, *(draw.randint(9, 140) for _ in "123")]) for side in it.shape[-2:]
    ]


def mode(draw):
    names = "bilinear", "bilinear", "bicubic", "nearest", "nearest-exact", "lanczos"
    return InterpolationMode(draw.choice(names))


def fill(draw):
    return draw.choice([None, None, 0, 255, 0.5, [7], [1, 200, 30], 300])


def warp(draw):
    return {"interpolation": draw.choice([0, 2]), "fill": fill(draw)}


def factor(draw):
    return draw.choice([0.0, 1.0, 2, *(draw.uniform(0, 2) for _ in range(7))])


def sides(draw):
    return [draw.choice([0, draw.randint(0, 12)]) for _ in range(4)]


def erase(draw, it):
    values = torch.rand(draw.choice([(1, 1, 1), (it.shape[-3], 1, 1), (it.shape[-3], 4, 5)])) * 9
    return v2.erase(it, 2, 3, 4, 5, values, inplace=draw.random() < 0.5 and 0 not in it.stride())


def normalize(draw, it):
    count = draw.choice([1, it.shape[-3]])
    mean, deviation = [0.4, 0.5, 0.6][:count], [0.2, 0.3, 0.25][:count]
    return draw.choice([v1, v2]).normalize(v2.to_dtype(it, scale=True), mean, deviation, draw.random() < 0.3)


STEPS = [
    lambda draw, it: v2.crop(it, *box(draw, it)),
    lambda draw, it: draw.choice([v1, v2]).center_crop(it, size(draw, it)),
    lambda draw, it: v2.resize(it, size(draw, it), mode(draw), antialias=draw.random() < 0.7),
    lambda draw, it: v2.resized_crop(it, *box(draw, it), size(draw, it), mode(draw), draw.random() < 0.7),
    lambda draw, it: v1.resized_crop(it, *box(draw, it), size(draw, it), mode(draw), draw.random() < 0.7),
    lambda draw, it: nn.interpolate(it[None], size(draw, it), mode=mode(draw).value, antialias=draw.random() < 0.3)[0],
    lambda draw, it: draw.choice([v1.hflip, v2.hflip, v2.vflip, lambda x: torch.flip(x, [-1, -2])])(it),
    lambda draw, it: v2.pad(it, sides(draw), fill(draw)),
    lambda draw, it: v2.pad(it, sides(draw), padding_mode=draw.choice(["edge", "reflect", "symmetric"])),
    lambda draw, it: nn.pad(it, sides(draw) + [0, 0] * draw.randint(0, 1), value=draw.choice([None, 1, -0.0, 0.3])),
    lambda draw, it: draw.choice([v2.adjust_brightness, v2.adjust_saturation])(it, factor(draw)),
    lambda draw, it: draw.choice([v2.adjust_contrast, v2.adjust_sharpness])(it, factor(draw)),
    lambda draw, it: v2.adjust_hue(it, draw.uniform(-0.52, 0.52)),
    lambda draw, it: draw.choice([v2.rgb_to_grayscale(it, draw.choice([1, 3])), v2.grayscale_to_rgb(it)]),
    lambda draw, it: v2.permute_channels(it, draw.choice([torch.randperm(3), [2, 2, 0], [0]])),
    lambda draw, it: draw.choice([v2.invert, v2.autocontrast, v2.equalize])(it),
    lambda draw, it: (
        v2.posterize(it, draw.randint(0, 9)) if draw.random() < 0.5 else v2.solarize(it, 99 ** factor(draw) - 1)
    ),
    lambda draw, it: v2.gaussian_blur(it, draw.choice([3, [5, 9]]), draw.uniform(0.1, 2)),
    lambda draw, it: v2.affine(
        it, draw.uniform(-40, 40), [3, -2.5], 0.5 + factor(draw), [draw.uniform(-9, 9)], **warp(draw)
    ),
    lambda draw, it: v2.affine(it, 0.0, [draw.randint(-9, 9) / 2, 0], 1.0, [0.0, 0.0], center=[0, 0], **warp(draw)),
    lambda draw, it: v2.rotate(
        it, draw.choice([0, 90, 180, 270, 12.5, -77.0]), expand=draw.random() < 0.5, **warp(draw)
    ),
    lambda draw, it: transforms.RandomPerspective(0.4, 1, draw.choice([0, 2]), fill(draw))(it),
    lambda draw, it: v2.to_dtype(it, draw.choice([torch.float32] * 4 + [torch.uint8, torch.int64]), scale=True),
    lambda draw, it: v2.to_dtype(it, scale=True),
    normalize,
    erase,
    lambda draw, it: draw.choice([lambda x: x * 1.5, lambda x: x.div(3) - 0.1, lambda x: 255 - x, lambda x: x.mul_(2)])(
        it
    ),
    lambda draw, it: draw.choice([torch.Tensor.contiguous, torch.Tensor.clone, torch.Tensor.float])(it),
    lambda draw, it: draw.choice([lambda x: x.unsqueeze(0), lambda x: x.squeeze(0), lambda x: torch.stack([x])])(it),
    lambda draw, it: draw.choice([tv_tensors.Image, tv_tensors.Mask, tv_tensors.Video])(it),
    lambda draw, it: it[draw.choice([torch.rand(len(it)) < 0.7, torch.randperm(len(it))])],
    lambda draw, it: it.roll(1, -1),
]


@scenario
def random_chains():
    """A step that raises is skipped, so that the chain goes on."""

    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        tensors, said = [start(draw)], []
        for step in draw.choices(STEPS, k=draw.randint(1, 6)):
            result = attempt(step, draw, tensors[-1])
            (tensors if isinstance(result, torch.Tensor) else said).append(result)
        last = tensors[-1]
        ending = [lambda: last, lambda: torch.stack([last] * 2), lambda: torch.cat([last] * 2), lambda: tensors]
        return said, draw.choice(ending)(), case % 4 == 0 and last._is_view()

    return fetched(sample, range(400 * SCALE), batch_size=5)


@scenario
def a_later_write_changes_no_earlier_step():
    def sample(case):
        tensor = noise(random.Random(case), 3, 100, 100)
        results = [v2.hflip(tensor), v2.to_dtype(tensor), v2.resize(tensor, [30, 30]), v2.crop(tensor, 1, 1, 50, 50)]
        same = v2.resize(tensor, [100, 100]) is tensor, v2.to_dtype(tensor, torch.uint8) is tensor
        tensor.numpy()[:] = case
        return results, same

    return fetched(sample, range(8), batch_size=4)


@scenario
def batches_of_clips():
    """A stack keeps their channels last, but not in a worker. A profiler keeps the agent's frames alive."""
    steps = transforms.Compose([transforms.RandomResizedCrop(32), transforms.RandomHorizontalFlip(), *FLOATS])
    frames = []

    def sample(case):
        clip = noise(random.Random(case), 4, 90, 100, 3).permute(0, 3, 1, 2)
        sys.setprofile(lambda frame, *_: frames.append(frame) if frame.f_code.co_name == "_record_new" else None)
        try:
            return steps(clip)
        finally:
            sys.setprofile(None)

    return [fetched(sample, range(9), num_workers=workers, **STACKED) for workers in (0, 1)]


@scenario
def settings_that_change_torchs_arithmetic():
    steps = (
        transforms.ColorJitter(0.4, 0.4, 0.4, 0.1),
        transforms.RandomRotation(30, 2),
        transforms.RandomAdjustSharpness(2, 1),
    )

    def sample(case):
        image = noise(random.Random(case), 3, 300, 400)
        try:
            torch.set_default_dtype(torch.float64 if case == 1 else torch.float32)
            torch.set_float32_matmul_precision("medium" if case == 2 else "highest")
            torch.set_num_threads(2 if case == 3 else 1)
            returns = tv_tensors.set_return_type("TVTensor" if case == 6 else "Tensor")
            with torch.autocast("cpu", enabled=case == 4), torch.inference_mode(case == 5), returns:
                return [step(image) for step in steps], tv_tensors.Image(v2.hflip(image))[:, 2:].flip(-1) + 1
        finally:
            torch.set_default_dtype(torch.float32)
            torch.set_float32_matmul_precision("highest")
            torch.set_num_threads(1)

    return fetched(sample, [0, *range(7)])


@scenario(native=1)
def policies():
    crop, erasing = transforms.RandomResizedCrop(48), transforms.RandomErasing(0.5, value="random")
    middles = [
        [transforms.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR), *FLOATS, erasing],
        [transforms.RandAugment(fill=128), transforms.AutoAugment(), erasing, *FLOATS],
        [transforms.RandomPhotometricDistort(), transforms.RandomGrayscale(0.5), transforms.GaussianBlur(5), *FLOATS],
        [FLOATS[0], transforms.ColorJitter(0.4, 0.4, 0.4, 0.1), crop, erasing, FLOATS[1], transforms.Pad(3)],
    ]
    chains = [transforms.Compose([transforms.ToImage(), crop, *steps]) for steps in middles]
    return [fetched(lambda path, steps=steps: steps(load(path)), JPEGS[:12] * SCALE, **STACKED) for steps in chains]


def detection_sample(path):
    image, draw = load(path).resize((160, 120)), random.Random(path.name)
    count = draw.randint(1, 5)
    corners = [
        [draw.uniform(0, 90), draw.uniform(0, 70), draw.uniform(9, 70), draw.uniform(9, 50)] for _ in range(count)
    ]
    boxes = tv_tensors.BoundingBoxes(corners, format="XYWH", canvas_size=(120, 160))
    return image, {
        "boxes": boxes,
        "labels": torch.arange(count),
        "masks": tv_tensors.Mask(noise(draw, count, 120, 160)),
    }


@scenario(native=1)
def detection():
    steps = transforms.Compose(
        [
            transforms.ToImage(),
            transforms.RandomPhotometricDistort(),
            transforms.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0}, (1, 2)),
            transforms.RandomIoUCrop(),
            transforms.RandomHorizontalFlip(),
            transforms.SanitizeBoundingBoxes(),
            *FLOATS,
        ]
    )

    def padded(images):
        height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
        return [nn.pad(it, (0, width - it.shape[2], 0, height - it.shape[1])) for it in images]

    def copied(images):
        batch = torch.ones(len(images) + 1, *padded(images)[0].shape)
        for image, place in zip(images, batch, strict=False):
            place[:, : image.shape[1], : image.shape[2]].copy_(image)
        batch[-1, :, -images[0].shape[1] :, -images[0].shape[2] :] = images[0]
        return batch

    def loaded(collate, **options):
        def collate_fn(samples):
            images, targets = zip(*samples, strict=True)
            return collate(images), targets

        return fetched(
            lambda path: steps(*detection_sample(path)),
            JPEGS[:9] * SCALE,
            batch_size=3,
            collate_fn=collate_fn,
            **options,
        )

    return loaded(tuple), loaded(tuple, num_workers=1), loaded(copied), loaded(lambda it: torch.stack(padded(it)))


@scenario(native=1)
def coco():
    draw, images, annotations = random.Random(SEED), [], []
    for number, path in enumerate(JPEGS * SCALE):
        width, height = load(path).size
        images.append({"id": number, "file_name": str(path), "width": width, "height": height})
        for _ in range(draw.randint(1, 4)):
            polygons = [[draw.uniform(-5, side + 5) for side in (width, height) * 5] for _ in range(draw.randint(1, 2))]
            cuts = [0, *sorted(draw.choices(range(width * height + 1), k=9)), width * height]
            crowd = {"size": [height, width], "counts": np.diff(cuts).tolist()}
            box = [draw.uniform(0, width / 2), draw.uniform(0, height / 2), width / 3, height / 3]
            instance = {"id": len(annotations), "image_id": number, "category_id": 1, "bbox": box}
            annotations.append({**instance, "segmentation": draw.choice([polygons, polygons, crowd])})
    crop = transforms.RandomIoUCrop(), transforms.RandomShortestSize([60, 90]), transforms.SanitizeBoundingBoxes()
    with tempfile.NamedTemporaryFile("w") as file, contextlib.redirect_stdout(sys.stderr):
        json.dump({"images": images, "annotations": annotations}, file)
        file.flush()
        dataset = datasets.CocoDetection(
            IMAGES, file.name, transforms=transforms.Compose([transforms.ToImage(), *crop])
        )
    wrapped = datasets.wrap_dataset_for_transforms_v2(dataset, target_keys=["boxes", "labels", "masks"])
    return fetched(pickle.loads(pickle.dumps(wrapped)).__getitem__, range(len(images)), batch_size=2)


@scenario
def hooked_kernels_can_be_scripted_and_pickled():
    image = noise(random.Random(0), 3, 100, 100)
    # The newest torch has no TorchScript.
    script = getattr(torch.jit, "script", lambda function: function)
    scripted = [script(it)(image) for it in (v2.horizontal_flip, v2.rgb_to_grayscale, v2.invert)]
    return scripted, [pickle.loads(pickle.dumps(it)) is it for it in (v2.resize_image, v2.invert_image)]


if __name__ == "__main__":
    main()
