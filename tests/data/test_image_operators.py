"""Image operators against torchvision's, on Pillow images."""

import collections
import contextlib
import io
import warnings

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from stoker import data
from stoker.data import image
from streams import apply, digest, encoded, failure, samples
from torchvision import transforms, tv_tensors
from torchvision.transforms import InterpolationMode, v2


def noise(width, height, channels=3):
    return np.random.default_rng(width).integers(20, 230, (height, width, channels), np.uint8)


def to_pillow(pixels):
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def case(name, *arguments, **keywords):
    return pytest.param(name, arguments, keywords, id=f"{name}{arguments}{keywords or ''}")


FIXED = [
    *(
        case("Resize", size, mode)
        for size in (20, (70, 9), (9, 44))
        for mode in InterpolationMode
        if mode.value != "nearest-exact"
    ),
    case("Resize", 30, max_size=33),
    case("CenterCrop", 20),
    case("CenterCrop", (50, 21)),
    *(case("Pad", (1, 2, 3, 4), 9, mode) for mode in ("constant", "edge", "reflect", "symmetric")),
    *(case("RandomRotation", (angle, angle), expand=expand, fill=7) for angle in (90, -33) for expand in (False, True)),
    case("RandomRotation", (20, 20), InterpolationMode.BICUBIC, center=(5, 9)),
    case("RandomAffine", (20, 20), None, (1.25, 1.25), (5, 5, -8, -8), InterpolationMode.BILINEAR),
    case("RandomHorizontalFlip", 1),
    case("RandomVerticalFlip", 1),
    case("Grayscale"),
    case("Grayscale", 3),
    case("RandomGrayscale", 1),
    case("RandomInvert", 1),
    case("RandomPosterize", 3, 1),
    case("RandomSolarize", 100, 1),
    case("RandomAdjustSharpness", 1.7, 1),
    case("RandomAutocontrast", 1),
    case("RandomEqualize", 1),
    *(case("ColorJitter", **{kind: (1.25, 1.25)}) for kind in ("brightness", "contrast", "saturation")),
    *(case("ColorJitter", hue=(hue, hue)) for hue in (-0.125, 0.25)),
]


@pytest.mark.parametrize("channels", [3, 1])
@pytest.mark.parametrize(("name", "arguments", "keywords"), FIXED)
def test_exact_results(name, arguments, keywords, channels):
    pixels = noise(47, 36, channels)
    expected = getattr(transforms, name)(*arguments, **keywords)(to_pillow(pixels))
    assert np.array_equal(apply(pixels, getattr(image, name)(*arguments, **keywords)), np.atleast_3d(expected))


def test_blur_is_within_one_level():
    pixels = noise(47, 36)
    expected = np.asarray(transforms.GaussianBlur((11, 5), 1.5)(to_pillow(pixels)), int)
    difference = abs(apply(pixels, image.GaussianBlur((11, 5), 1.5)) - expected)
    assert difference.max() <= 1 and difference.mean() < 0.001


def test_tensors_are_exact():
    pixels, mean, std = noise(47, 36), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    expected = transforms.Normalize(mean, std)(transforms.ToTensor()(pixels)).numpy()
    normalize = image.Normalize(mean, std)
    assert np.array_equal(apply(pixels, image.ToTensor(), normalize), expected)
    assert np.array_equal(apply(pixels, image.ToTensor(), np.copy, normalize), expected)
    assert np.array_equal(apply(pixels, image.ToTensor(channels_last=True), normalize), expected.transpose(1, 2, 0))
    planes = transforms.PILToTensor()(to_pillow(pixels))
    for dtype, scale in ((torch.float32, True), (torch.float32, False), (torch.float16, True)):
        assert torch.equal(
            apply(pixels, image.PILToTensor(), image.ToDtype(dtype, scale), framework="torch"),
            v2.ToDtype(dtype, scale)(planes),
        )


def check_same_distribution(ours, theirs):
    """Outcomes are equal to the bit, and about as frequent, by a chi-squared test at five sigma."""
    ours, theirs = collections.Counter(ours), collections.Counter(theirs)
    outcomes = set(ours) | set(theirs)
    statistic = sum((ours[it] - theirs[it]) ** 2 / (ours[it] + theirs[it]) for it in outcomes)
    assert len(outcomes) > 1 and statistic < len(outcomes) + 5 * (2 * len(outcomes)) ** 0.5
    assert all(ours[it] and theirs[it] for it in outcomes if ours[it] + theirs[it] > 14)
    assert sum(count for it, count in ours.items() if theirs[it]) > 0.9 * ours.total()


DRAWS = 2000
RANDOM = [
    case("RandomCrop", 9, 1),
    case("RandomCrop", (12, 9), pad_if_needed=True),
    case("RandomResizedCrop", 6, (0.6, 1)),
    case("RandomResizedCrop", 6, (0.95, 1), (1.2, 2)),
    case("RandomHorizontalFlip", 0.3),
    case("RandomAffine", 0, (0.3, 0.2)),
    case("ColorJitter", (1.25, 1.25), (0.5, 0.5), (1.5, 1.5), (0.125, 0.125)),
    case("RandAugment", 1),
    case("RandAugment", 2, 20, interpolation=InterpolationMode.BILINEAR, fill=9),
    case("TrivialAugmentWide", 5),
    *(case("AutoAugment", policy) for policy in transforms.AutoAugmentPolicy),
    case("RandomZoomOut", (1, 2, 3), (1.5, 1.5)),
    case("RandomPhotometricDistort", (1.25, 1.25), (0.5, 0.5), (1.5, 1.5), (0.125, 0.125)),
]


@pytest.mark.parametrize(("name", "arguments", "keywords"), RANDOM)
def test_random_results(name, arguments, keywords):
    pixels = noise(12, 10)
    theirs = (getattr(transforms, name, None) or getattr(v2, name))(*arguments, **keywords)
    ours = samples(data.sequence([pixels]).repeat(DRAWS).map(getattr(image, name)(*arguments, **keywords)))
    torch.manual_seed(0)
    check_same_distribution(map(digest, ours), (digest(np.asarray(theirs(to_pillow(pixels)))) for _ in range(DRAWS)))


def test_random_erasing():
    pixels, arguments = noise(8, 6), (0.7, (0.2, 0.3), (0.5, 2), (1, 2, 3))
    ours = samples(data.sequence([pixels]).repeat(DRAWS).map(image.ToTensor()).map(image.RandomErasing(*arguments)))
    torch.manual_seed(0)
    theirs = (transforms.RandomErasing(*arguments)(transforms.ToTensor()(pixels)) for _ in range(DRAWS))
    check_same_distribution(map(digest, ours), map(digest, theirs))


def both_with_targets(size, boxes, ours, theirs, count=1):
    pixels, masks = noise(*size), noise(*size, len(boxes)).transpose(2, 0, 1) // 64
    sample = {"image": pixels, "boxes": boxes, "masks": masks, "labels": list(range(len(boxes)))}
    pipeline = (
        data.sequence([sample]).repeat(count).with_targets("image", boxes="boxes", masks="masks", labels="labels")
    )
    for operator in ours:
        pipeline = pipeline.map(operator, on="image")
    sample = {
        "image": to_pillow(pixels),
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size[::-1], dtype=torch.float32),
        "masks": tv_tensors.Mask(masks),
        "labels": torch.arange(len(boxes)),
    }
    torch.manual_seed(0)
    return samples(pipeline), [v2.Compose(theirs)(sample) for _ in range(count)]


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        case("Resize", (25, 90)),
        case("CenterCrop", (20, 60)),
        case("Pad", (1, 2, 3, 4)),
        case("RandomHorizontalFlip", 1),
        case("RandomVerticalFlip", 1),
        case("RandomResizedCrop", 30, (1, 1), (1, 1)),
        case("RandomRotation", (25, 25)),
        case("RandomRotation", (25, 25), expand=True),
        case("RandomAffine", (20, 20), None, (1.25, 1.25), (5, 5, -8, -8)),
    ],
)
def test_boxes_and_masks_follow_the_geometry(name, arguments, keywords):
    operators = ([getattr(module, name)(*arguments, **keywords)] for module in (image, v2))
    (ours,), (theirs,) = both_with_targets((48, 36), [[3, 4, 30, 20], [20.5, 10, 48, 36]], *operators)
    is_affine = name in ("RandomRotation", "RandomAffine")
    # When an image grows, torchvision's boxes ignore the rounding of its size.
    np.testing.assert_allclose(ours["boxes"], theirs["boxes"], atol=1 if keywords.get("expand") else 1e-3)
    assert (ours["masks"] != theirs["masks"].numpy()).mean() <= 0.01 * is_affine


def test_iou_crop_and_sanitizing():
    operators = ([module.RandomIoUCrop(0.6, 0.7), module.SanitizeBoundingBoxes()] for module in (image, v2))
    results = both_with_targets((10, 8), [[0, 0, 6, 5], [7, 5, 10, 8], [2, 2, 2, 6]], *operators, count=600)
    check_same_distribution(
        *([digest([np.asarray(it).astype(float) for it in sample.values()]) for sample in side] for side in results)
    )


def test_iou_crop_ends_on_a_sample_with_no_boxes():
    pipeline = data.sequence([{"image": noise(9, 9), "boxes": []}]).with_targets("image", boxes="boxes")
    (sample,) = samples(pipeline.map(image.RandomIoUCrop(sampler_options=[0.5]), on="image"))
    assert sample["image"].shape == (9, 9, 3) and sample["boxes"].shape == (0, 4)


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp"])
def test_public_files_decode_as_in_pillow_or_fail_by_name(kind, formats):
    paths = [path for path in (formats / kind).rglob("*") if path.is_file() and path.suffix != ".md"]
    with data.files(paths).map(image.Decode(), on="bytes").load(on_error="skip") as loader, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours = {sample["path"]: digest(sample["bytes"]) for sample in loader}
        theirs = {}
        for path in paths:
            with contextlib.suppress(Exception):
                picture = Image.open(path)
                # Pillow would cut 16-bit gray off at 255.
                if picture.mode == "I;16":
                    picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
                theirs[str(path)] = digest(np.asarray(picture.convert("RGB")))
        assert ours == theirs and len(ours) > 3
        assert {error["file"] for error in loader.stats()["errors"]} == set(map(str, paths)) - set(theirs)


@pytest.mark.parametrize(
    ("mode", "kind"), [("CMYK", "JPEG"), ("P", "PNG"), ("LA", "PNG"), ("RGB", "BMP"), ("RGB", "JPEG")]
)
def test_decoding_goes_by_content(mode, kind):
    file = encoded(to_pillow(noise(21, 13)).convert(mode), kind)
    for ours, theirs in (("RGB", "RGB"), ("GRAY", "L")):
        assert np.array_equal(
            apply(file, image.Decode(ours)), np.atleast_3d(Image.open(io.BytesIO(file)).convert(theirs))
        )


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_is_an_option(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(to_pillow(noise(21, 13)), kind, exif=exif)
    stored = Image.open(io.BytesIO(file))
    assert np.array_equal(apply(file, image.Decode()), stored)
    assert np.array_equal(apply(file, image.Decode(apply_exif_orientation=True)), ImageOps.exif_transpose(stored))


def test_a_palette_mask_keeps_its_numbers():
    mask = to_pillow(noise(21, 13)).quantize(5)
    assert np.array_equal(apply(encoded(mask, "PNG"), image.DecodeMask()), mask)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF"])
def test_large_images_are_refused(kind):
    file = encoded(Image.new("RGB", (100, 100)), kind)
    assert "max_pixels" in str(failure(data.sequence([file]).map(image.Decode(max_pixels=9999))))


def test_a_small_file_that_claims_a_vast_size_is_refused():
    file = encoded(Image.new("RGB", (257, 257)), "JPEG").replace(b"\x08\x01\x01\x01\x01", b"\x08\xf0\x00\xf0\x00")
    assert "limit" in str(failure(data.sequence([file]).map(image.Decode())))
