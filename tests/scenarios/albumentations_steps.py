"""Albumentations' stock classes, alone and in random chains, and the ways in which a script can change them."""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import copy
import pickle
import random
import warnings
from unittest import mock

import albumentations as A
import cv2
import numpy as np
import torch
from albumentations.pytorch import ToTensorV2
from harness import SCALE, SEED, attempt, digest, main, scenario
from recorded_steps import fetched_with

warnings.simplefilter("ignore")
cv2.setNumThreads(0)
NOISE = np.random.default_rng(SEED).integers(0, 256, (200, 200, 3), np.uint8)


def filled(draw):
    border = draw.choice([cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT_101, cv2.BORDER_REFLECT, cv2.BORDER_REPLICATE])
    return {"fill": draw.choice([0, 77, (1, 2, 3)]), "fill_mask": draw.choice([0, 9]), "border_mode": border}


def sampled(draw):
    return {"interpolation": draw.choice([1, 1, 1, 0, 2]), "mask_interpolation": draw.choice([0, 0, 1])}


def warped(draw):
    return filled(draw) | sampled(draw)


def holes(draw):
    return {"fill": draw.choice([0, 0.5, 200, (1, 2, 3), "random"]), "fill_mask": draw.choice([None, 5])}


def nothing(_):
    return {}


# The arguments that each class is always given, and those that are drawn.
KNOWN = {
    **dict.fromkeys(["HorizontalFlip", "VerticalFlip", "Transpose", "D4", "SquareSymmetry"], ((), nothing)),
    **dict.fromkeys(["RandomRotate90", "RandomCropFromBorders", "BBoxSafeRandomCrop", "ToFloat"], ((), nothing)),
    **dict.fromkeys(["RandomGamma", "InvertImg", "Solarize", "Posterize", "ChannelDropout", "ToRGB"], ((), nothing)),
    **dict.fromkeys(["RGBShift", "ChannelShuffle", "HueSaturationValue"], ((), nothing)),
    **dict.fromkeys(["Perspective", "GridDistortion", "OpticalDistortion", "ElasticTransform"], ((), warped)),
    **dict.fromkeys(["ShiftScaleRotate", "SafeRotate", "ThinPlateSpline"], ((), warped)),
    **dict.fromkeys(["CoarseDropout", "Erasing"], ((), holes)),
    "GridDropout": ((), lambda it: {"holes_number_xy": it.choice([(3, 4), (3, 4), (9, 9)]), **holes(it)}),
    **dict.fromkeys(["RandomCrop", "CenterCrop"], ((70, 50), lambda it: {"pad_if_needed": True, **filled(it)})),
    **dict.fromkeys(["LongestMaxSize", "SmallestMaxSize"], ((77,), sampled)),
    **dict.fromkeys(["AtLeastOneBBoxRandomCrop", "CropNonEmptyMaskIfExists"], ((30, 40), nothing)),
    **dict.fromkeys(["Resize", "RandomSizedBBoxSafeCrop"], ((64, 81), sampled)),
    "Crop": ((3, 5, 90, 60), lambda it: {"pad_if_needed": it.random() < 0.7, **filled(it)}),
    "RandomResizedCrop": (((48, 67),), sampled),
    "RandomSizedCrop": (((20, 40), (48, 67)), sampled),
    "RandomScale": ((0.4,), sampled),
    "CropAndPad": (((-9, 9),), lambda it: {"keep_size": it.random() < 0.5, "fill": 7, **sampled(it)}),
    "Pad": (((1, 2, 30, 4),), filled),
    "PadIfNeeded": ((120, 100), filled),
    "Affine": ((), lambda it: {"rotate": it.choice([0, (-40, 40)]), "fit_output": it.random() < 0.5, **warped(it)}),
    "Rotate": ((), lambda it: {"crop_border": it.random() < 0.5, **warped(it)}),
    "PiecewiseAffine": ((), sampled),
    "XYMasking": ((2, 1, 9, 9), holes),
    "ColorJitter": ((), lambda it: {"contrast": it.choice([0, 0.2]), "saturation": it.choice([0, 0.2])}),
    "RandomBrightnessContrast": ((), lambda it: {"brightness_by_max": it.random() < 0.5}),
    "RandomToneCurve": ((), lambda it: {"per_channel": it.random() < 0.5}),
    "MultiplicativeNoise": ((), lambda it: {"per_channel": it.random() < 0.5, "elementwise": it.random() < 0.2}),
    "AdditiveNoise": ((), lambda it: {"spatial_mode": it.choice(["constant", "constant", "shared"])}),
    "Normalize": ((), lambda it: {"normalization": it.choice(["standard", "standard", "standard", "min_max"])}),
}
UNKNOWN = dict.fromkeys(["Blur", "GaussNoise", "CLAHE", "ToGray", "NoOp"], ((), nothing))
COMMON = [name for name in KNOWN | UNKNOWN if name not in ("ThinPlateSpline", "PiecewiseAffine", "ElasticTransform")]


def made(name, draw, p=1):
    arguments, options = (KNOWN | UNKNOWN)[name]
    return getattr(A, name)(*arguments, **options(draw), p=p)


def targets(draw, channels=None):
    height, width = draw.randint(45, 110), draw.randint(45, 110)
    image = NOISE[:height, :width][..., channels or draw.choice([slice(None)] * 5 + [slice(None, None, -1), 1, [1]])]
    mask = NOISE[-height:, -width:, 0] // 64
    return {
        "image": image if draw.random() < 0.2 else image.copy(),
        "mask": draw.choice([mask, mask, mask, mask[..., None], mask.astype(np.float32)]),
        "bboxes": [[3, 4, 30, 40], [20, 10, 44, 22]],
        "labels": ["cat", "dog"],
        "keypoints": [(5, 6), (40, 30)],
    }


def composed(transforms, draw, **options):
    boxes, points = A.BboxParams("pascal_voc", ["labels"]), A.KeypointParams("xy")
    return A.Compose(transforms, boxes, points, seed=draw.randrange(1000), **options)


def outcome(compose, data):
    """Everything that the call leaves behind. The input is then overwritten, as a script may do."""
    inputs = {key: value for key, value in data.items() if isinstance(value, np.ndarray) and value.base is not NOISE}
    result = attempt(lambda: compose(**data))
    arrays = [it for it in result.values() if isinstance(it, np.ndarray)] if isinstance(result, dict) else []
    left = digest([inputs, [(it.flags.c_contiguous, it.flags.writeable) for it in arrays]])
    for array in inputs.values():
        array[...] = 0
    steps = [getattr(it, "params", None) for it in compose.transforms]
    return result, left, steps, [it.py_random.random() for it in (compose, *compose.transforms[:1])]


@scenario
def each_class():
    def sample(case):
        name, draw = case[0], random.Random(f"{SEED} {case}")
        first = [A.Resize(90, 100), A.InvertImg(p=1)] * (case[1] % 2)
        last = [A.RandomCropFromBorders(0.3, 0.3, 0.3, 0.3), ToTensorV2()][: case[1] % 3]
        data = targets(draw, 1 if name == "ToRGB" else slice(None) if case[1] < 4 else None)
        return outcome(composed([*first, made(name, draw), *last], draw), data)

    return [fetched_with([name], name, sample, [(name, it) for it in range(6 * SCALE)]) for name in KNOWN]


def random_transform(draw, depth=0):
    if depth > 1 or draw.random() < 0.75:
        return made(draw.choice(COMMON), draw, draw.choice([1, 0.6]))
    inner = [random_transform(draw, depth + 1) for _ in range(2)]
    kind = draw.choice([A.OneOf, A.SomeOf, A.RandomOrder, A.Sequential, A.Compose, A.OneOrOther])
    return kind(transforms=inner, p=0.8)


@scenario
def random_chains():
    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        chain = [random_transform(draw) for _ in range(draw.randint(2, 6))]
        chain += [it for it in (A.Normalize(), made("CoarseDropout", draw), ToTensorV2()) if draw.random() < 0.6]
        data = targets(draw)
        data |= {"second": data["image"][::-1].copy(), "masks": [data["mask"].copy()] * 2}
        return outcome(composed(chain, draw, additional_targets={"second": "image"}, p=0.95), data)

    groups = [range(start, start + 8) for start in range(0, 120 * SCALE, 8)]
    return [fetched_with(["Albumentations"], f"chains{it[0]}", sample, it) for it in groups]


def training():
    steps = [A.RandomResizedCrop((64, 64)), A.HorizontalFlip(), A.HueSaturationValue(), A.Normalize()]
    return A.Compose([*steps, A.CoarseDropout(), ToTensorV2()], seed=1)


@scenario
def batches():
    def loaded(compose, after, **options):
        def sample(index):
            out = compose(image=NOISE[index:], mask=NOISE[index:, :, 0])
            return after(out["image"]), out["mask"].long()

        return fetched_with(["to tensor"], "batches", sample, range(8), batch_size=4, collate_fn=None, **options)

    copies = [training(), copy.deepcopy(training()), pickle.loads(pickle.dumps(training()))]
    afters = [lambda it: it, lambda it: it.float() / 255, lambda it: torch.cat([it, it]).add_(1)]
    return [*map(loaded, copies, afters), loaded(training(), afters[0], num_workers=1)]


class Brighter(A.HorizontalFlip):
    def apply(self, img, **params):
        return super().apply(img) // 2 + np.uint8(img.mean() // 4)


class Called(A.ImageOnlyTransform):
    def __call__(self, **data):
        data["image"][::2] = 0
        return data


class Reversed(A.Sequential):
    def __call__(self, **data):
        return super().__call__(**{**data, "image": data["image"][::-1]})


@scenario
def changed_by_the_script():
    def between(transform):
        return A.Compose([A.Resize(50, 60), transform, A.VerticalFlip(p=1), ToTensorV2()], seed=1)(image=NOISE)

    def halved(*arguments, **_):
        return next(it for it in arguments if isinstance(it, np.ndarray)) // 2

    def patched(owner, name, transform=None):
        with mock.patch.object(owner, name, halved):
            return between(transform or A.HorizontalFlip(p=1))

    def made_while_patched():
        with mock.patch.object(A.HorizontalFlip, "apply", halved):
            transform = A.HorizontalFlip(p=1)
        return between(transform)

    def changed_afterwards():
        compose = A.Compose([resize := A.Resize(50, 60), normalize := A.Normalize(), ToTensorV2()])
        result = compose(image=NOISE)
        resize.height, normalize.mean_np = 20, normalize.mean_np + 1
        return result

    def replayed():
        first = A.ReplayCompose([A.RandomCrop(40, 40), A.OneOf([A.D4()], p=1)])
        first.set_random_seed(1)
        result = first(image=NOISE)
        return result["image"], A.ReplayCompose.replay(result["replay"], image=NOISE[::-1])["image"]

    calls = [
        changed_afterwards,
        lambda: between(Brighter(p=1)),
        lambda: between(Called()),
        lambda: between(Reversed([A.Transpose(p=1)], p=1)),
        lambda: between(A.Lambda(image=halved)),
        lambda: patched(A.HorizontalFlip, "apply"),
        lambda: patched(A.augmentations.geometric.flip, "hflip"),
        lambda: patched(cv2, "flip"),
        lambda: patched(A.augmentations.geometric.functional, "transpose", A.Transpose(p=1)),
        made_while_patched,
        replayed,
        lambda: A.Compose([A.Resize(9, 9), A.D4()], seed=1, save_applied_params=True)(image=NOISE),
        lambda: training()(NOISE),
        lambda: training()(image=NOISE.tolist()),
        lambda: training()(image=NOISE, mask=NOISE[1:]),
        lambda: training()(image=NOISE / np.float32(255), mask=None),
        lambda: training()(images=[NOISE, NOISE]),
        lambda: between(A.RandomCrop(99, 99)),
    ]
    return fetched_with(["Albumentations"], "changed", attempt, calls)


if __name__ == "__main__":
    main()
