"""Every operator that has a native form, each with arguments drawn from a generator."""

import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from timm.data import auto_augment
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

FILTERS = [InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic", "box", "hamming", "lanczos")]


def size(draw):
    return draw.randint(12, 150), draw.randint(12, 150)


def _box(draw, image):
    left, top = draw.uniform(0, image.width / 2), draw.uniform(0, image.height / 2)
    return left, top, draw.uniform(left + 1, image.width), draw.uniform(top + 1, image.height)


def _enhance(draw, image):
    kinds = [ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color, ImageEnhance.Sharpness]
    return draw.choice(kinds)(image).enhance(draw.choice([0, 1, draw.uniform(-1, 3), draw.random()]))


# Each takes the generator and an image.
PILLOW = {
    "crop": lambda draw, image: image.crop(_box(draw, image)).resize(size(draw)),
    "crop beyond the edges": lambda draw, image: image.crop((-draw.randrange(9), 3, image.width + 5, image.height + 9)),
    "transpose": lambda draw, image: image.transpose(draw.choice(list(Image.Transpose))),
    "resize": lambda draw, image: image.resize(size(draw), draw.choice(list(Image.Resampling))),
    "resize a box": lambda draw, image: image.resize(
        size(draw), draw.choice(list(Image.Resampling)), _box(draw, image)
    ),
    "rotate": lambda draw, image: image.rotate(
        draw.choice([90, 180, draw.uniform(-180, 180)]), draw.choice([0, 2, 3]), draw.random() < 0.5, fillcolor="teal"
    ),
    "gray": lambda draw, image: image.convert("L"),
    "gray and back": lambda draw, image: image.convert("L").convert("RGB"),
    "point": lambda draw, image: image.point([draw.randint(-20, 280) for _ in range(256 * len(image.mode))]),
    "enhance": _enhance,
    "Pillow's blur": lambda draw, image: image.filter(ImageFilter.GaussianBlur(draw.uniform(0, 6))),
    "box blur": lambda draw, image: image.filter(ImageFilter.BoxBlur((draw.uniform(0, 20), draw.randrange(3)))),
    "kernel": lambda draw, image: image.filter(
        draw.choice([ImageFilter.SHARPEN, ImageFilter.EMBOSS, ImageFilter.CONTOUR])
    ),
    "expand": lambda draw, image: ImageOps.expand(image, (1, 2, draw.randrange(9), 0), draw.randrange(256)),
    "fit": lambda draw, image: ImageOps.fit(image, size(draw)),
    "exif_transpose": lambda draw, image: ImageOps.exif_transpose(image),
}

# Each takes the generator and a version of torchvision's transforms, and makes a transform.
TORCHVISION = {
    "RandomResizedCrop": lambda draw, t: t.RandomResizedCrop(size(draw), interpolation=draw.choice(FILTERS)),
    "Resize and CenterCrop": lambda draw, t: t.Compose(
        [t.Resize(draw.randint(20, 120), draw.choice(FILTERS)), t.CenterCrop(draw.randint(12, 80))]
    ),
    "RandomCrop": lambda draw, t: t.RandomCrop(
        size(draw), 4, pad_if_needed=True, padding_mode=draw.choice(["constant", "edge", "reflect", "symmetric"])
    ),
    "flips": lambda draw, t: t.Compose([t.RandomHorizontalFlip(), t.RandomVerticalFlip()]),
    "RandomAffine": lambda draw, t: t.RandomAffine(30, (0.2, 0.2), (0.5, 2), 20, draw.choice(FILTERS[:3]), 90),
    "RandomRotation": lambda draw, t: t.RandomRotation(45, draw.choice(FILTERS[:3]), expand=draw.random() < 0.5),
    "ColorJitter": lambda draw, t: t.ColorJitter(0.8, 0.8, 0.8, 0.5),
    "Grayscale": lambda draw, t: t.Grayscale(draw.choice([1, 3])),
    "RandomGrayscale": lambda draw, t: t.RandomGrayscale(0.7),
    "RandAugment": lambda draw, t: t.RandAugment(3, draw.randrange(31), interpolation=draw.choice(FILTERS[:2])),
    "AutoAugment": lambda draw, t: t.AutoAugment(draw.choice(list(v1.AutoAugmentPolicy))),
    "TrivialAugmentWide": lambda draw, t: t.TrivialAugmentWide(interpolation=draw.choice(FILTERS[:2])),
    "GaussianBlur": lambda draw, t: t.Compose([t.Resize((70, 90)), t.GaussianBlur(draw.choice([5, 23, (11, 7)]))]),
}


def _timm(draw, image):
    parameters = {"translate_const": 20, "img_mean": (124, 116, 104)}
    policy = draw.choice(["rand-m9-mstd0.5-inc1", "rand-m7-n3-p1.0"])
    return auto_augment.rand_augment_transform(policy, parameters)(image.convert("RGB"))


def _applying(make, version):
    return lambda draw, image: make(draw, version)(image)


IMAGE_STEPS = {
    **PILLOW,
    **{f"v1 {name}": _applying(make, v1) for name, make in TORCHVISION.items()},
    **{f"v2 {name}": _applying(make, v2) for name, make in TORCHVISION.items()},
    "timm's RandAugment": _timm,
}


def _normalize(version, draw, tensor):
    mean, deviation = ([draw.uniform(0.1, 0.9) for _ in tensor.shape[0] * "."] for _ in range(2))
    return version.Normalize(mean, deviation, inplace=draw.random() < 0.5)(tensor)


def _erase(version, draw, tensor):
    return version.RandomErasing(0.9, value=draw.choice([0, 0.5, "random"]), inplace=draw.random() < 0.5)(tensor)


def _v2_float(image, dtype=torch.float32):
    return v2.ToDtype(dtype, scale=True)(v2.ToImage()(image))


def _by_hand(draw, image):
    tensor = v1.ToTensor()(image)
    mean = torch.tensor([draw.random() for _ in image.mode]).view(-1, 1, 1)
    return (1 - 2 * (tensor - mean) / (mean + 1)).half()


TENSOR_STEPS = {
    "normalized by hand": _by_hand,
    "ToTensor": lambda draw, image: v1.ToTensor()(image),
    "PILToTensor": lambda draw, image: v1.PILToTensor()(image),
    "ToImage": lambda draw, image: v2.ToImage()(image),
    "v1 Normalize": lambda draw, image: _normalize(v1, draw, v1.ToTensor()(image)),
    "v2 Normalize": lambda draw, image: _normalize(v2, draw, _v2_float(image)),
    "v1 RandomErasing": lambda draw, image: _erase(v1, draw, _normalize(v1, draw, v1.ToTensor()(image))),
    "v2 RandomErasing": lambda draw, image: v2.ToPureTensor()(_erase(v2, draw, _erase(v2, draw, _v2_float(image)))),
    "ConvertImageDtype": lambda draw, image: v1.ConvertImageDtype(torch.float64)(v1.PILToTensor()(image)),
    "half precision": lambda draw, image: _v2_float(image, draw.choice([torch.float16, torch.bfloat16])),
    "arithmetic": lambda draw, image: v1.PILToTensor()(image).float().div_(127.5).contiguous() * draw.random() - 1,
}
