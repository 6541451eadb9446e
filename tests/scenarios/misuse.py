"""Whatever else a script might do with an image or a sample while it is only recorded."""

import copy
import io
import itertools
import pickle
import random
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import torch
import torchvision
from harness import FILES, JPEGS, SCALE, SEED, Mapped, attempt, digest, encoded, fetched, load, main, scenario
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps, ImageStat
from steps import IMAGE_STEPS, TENSOR_STEPS
from torchvision import datasets, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import functional, v2


def draw_on(image):
    earlier = image.copy()
    ImageDraw.Draw(image).line((0, 0, 30, 20), fill=200, width=3)
    return earlier, image


def write_pixels(image):
    earlier, pixels = image.crop((0, 0, 9, 9)), image.load()
    pixels[1, 1] = pixels[5, 6]
    return earlier, image


def change_after_enhancer(image):
    enhancer = ImageEnhance.Contrast(image)
    image.paste(255, (0, 0, 20, 20))
    return enhancer.enhance(0.5), enhancer.degenerate


def close(image):
    flipped = ImageOps.mirror(image)
    image.close()
    return flipped, attempt(image.resize, (3, 3))


def crop_with_own_resize(image):
    with mock.patch.object(functional, "resize", lambda image, *_, **__: image):
        return v1.RandomResizedCrop(9)(image)


class Difference(ImageFilter.MultibandFilter):
    def filter(self, core):
        return core.chop_difference(core)


IMAGE_USES = {
    "draw": draw_on,
    "write pixels": write_pixels,
    "change after making an enhancer": change_after_enhancer,
    "close": close,
    "array": np.array,
    "class": lambda image: (type(image), type(image.im), image.readonly),
    "equality": lambda image: (image == image.copy(), image == ImageOps.flip(image)),
    "pickle": lambda image: pickle.loads(pickle.dumps(image)),
    "deepcopy": copy.deepcopy,
    "save": lambda image: encoded(image, "PNG"),
    "split": lambda image: image.split(),
    "statistics": lambda image: (ImageStat.Stat(image).mean, image.getextrema(), image.getbbox()),
    "blend": lambda image: (Image.blend(image, ImageOps.mirror(image), 0.3), ImageChops.add(image, image)),
    "paste it": lambda image: (lambda canvas: (canvas.paste(image, (3, 3)), canvas))(Image.new("RGB", (50, 50))),
    "thumbnail": lambda image: (image.thumbnail((9, 9)), image),
    "alpha": lambda image: (image.putalpha(9), image),
    "other modes": lambda image: [image.convert(mode) for mode in ("1", "P", "RGBA", "F", "HSV", "CMYK")],
    "other filters": lambda image: [
        image.filter(it) for it in (ImageFilter.MedianFilter, ImageFilter.BLUR, Difference)
    ],
    "huge blur": lambda image: image.filter(ImageFilter.GaussianBlur(100)),
    "reducing gap": lambda image: image.resize((5, 5), reducing_gap=1.5),
    "odd resized crops": lambda image: [
        attempt(functional.resized_crop, image, *box, size, mode)
        for box in ((1, 2, 9, 7), (-5, -5, 999, 3), (0, 0, 0, 4), (0, 0, 4, -4), (1.5, 0, 4, 4), (1 << 40, 0, 4, 4))
        for size in ([9, 7], (4, 5), [0, 3], [6], 6, [2.0, 3])
        for mode in (v1.InterpolationMode.BICUBIC, 2, "box")
    ],
    "a resized crop with a patched resize": crop_with_own_resize,
    "perspective": v1.RandomPerspective(p=1),
    "cutoff": lambda image: ImageOps.autocontrast(image, 5),
    "another thread": lambda image: ThreadPoolExecutor(2).submit(lambda: image.resize((9, 9)).tobytes()).result(),
    "long chain": v1.Compose([v1.RandomHorizontalFlip(1)] * 151),
    "empty crop": lambda image: image.crop((5, 5, 5, 5)).size,
    "crop outside": lambda image: image.crop((900, 900, 910, 910)),
    "backward crop": lambda image: image.crop((5, 5, 1, 1)),
    "no size": lambda image: image.resize((0, 5)),
    "float size": lambda image: image.resize((5.5, 5)),
    "NumPy size": lambda image: image.resize(tuple(np.array([7, 9]))),
    "box outside": lambda image: image.resize((5, 5), box=(0, 0, 9999, 5)),
    "bad filter": lambda image: image.rotate(5, Image.Resampling.LANCZOS),
    "bad mode": lambda image: image.convert("nonsense"),
    "bad table": lambda image: image.point([1, 2, 3]),
    "bad fill": lambda image: ImageOps.expand(image, 2, "no such colour"),
    "no fill": lambda image: image.rotate(9, fillcolor=(1, 2)),
    "negative padding": lambda image: [functional.pad(image, -2, padding_mode=it) for it in ("constant", "edge")],
    "bad hue": lambda image: functional.adjust_hue(image, 0.7),
    "bad factor": lambda image: ImageEnhance.Color(image).enhance("much"),
    "bad blur": lambda image: functional.gaussian_blur(image, [4, 4]),
    "wide blur": lambda image: functional.gaussian_blur(image, [1001, 3]),
    "far affine": lambda image: image.transform((9, 9), Image.Transform.AFFINE, (1e4, 1, 0, 1, 1, 0)),
    "fill by class": v2.Pad(3, {Image.Image: 200, "others": 0}),
    "tv_tensors.Image": tv_tensors.Image,
}


def through_views(tensor):
    view, alias = tensor[0], tensor.as_subclass(torch.Tensor)
    view += 1
    alias[:, 1] = 0
    return tensor, view, alias


def in_place_with_alias(tensor):
    alias, earlier = tensor.as_subclass(torch.Tensor), tensor.clone()
    return tensor.mul_(2) is tensor, tensor, alias, earlier


class Mine(torch.Tensor):
    pass


def changed_mean(tensor):
    mean = [0.5]
    first = functional.normalize(tensor, mean, [2.0])
    mean[0] = 0.25
    return first, functional.normalize(tensor, mean, [2.0])


def under(context, function):
    def use(value):
        with context():
            return function(value)

    return use


# The newest torch has dropped TorchScript.
script = getattr(torch.jit, "script", lambda module: module)

TENSOR_USES = {
    "views": through_views,
    "in place with an alias": in_place_with_alias,
    "changed mean": changed_mean,
    "metadata": lambda x: (x.shape, x.stride(), x.dtype, x.device, len(x), x.is_contiguous(), x.storage_offset()),
    "class": lambda x: (isinstance(x, tv_tensors.Image), type(x) in (torch.Tensor,), isinstance(x, torch.FloatTensor)),
    "name of its class": lambda x: (type(x).__name__, str(type(x))),
    "NumPy": lambda x: (x.numpy(), np.asarray(x)),
    "NumPy writes": lambda x: (x.numpy().fill(3), x),
    "list": lambda x: x.tolist()[0][0],
    "repr": lambda x: (str(x), f"{x}"),
    "tensor pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "tensor deepcopy": copy.deepcopy,
    "shallow copy": copy.copy,
    "torch.save": lambda x: (lambda file: (torch.save(x, file), file.seek(0), torch.load(file, weights_only=False)))(
        io.BytesIO()
    ),
    "parameter": lambda x: torch.nn.Parameter(x),
    "as data": lambda x: (lambda other: (setattr(other, "data", x), other))(torch.zeros(1, dtype=x.dtype)),
    "its data": lambda x: (setattr(x, "data", x.data * 2), x),
    "subclasses": lambda x: (torch.Tensor._make_subclass(Mine, x.clone()), torch.Tensor.as_subclass(x, Mine)),
    "Variable": torch.autograd.Variable,
    "one constant a column": lambda x: x * torch.ones(3),
    "gradient": lambda x: (x.requires_grad_().sum().backward(), x.grad),
    "constructors": lambda x: (torch.as_tensor(x), torch.as_tensor(x, dtype=torch.float64), torch.asarray(x)),
    "copy constructor": lambda x: torch.tensor(x),
    "legacy constructor": lambda x: torch.Tensor(x),
    "DLPack": lambda x: (torch.from_dlpack(torch.utils.dlpack.to_dlpack(x)), torch.from_dlpack(x)),
    "pointer": lambda x: (x.data_ptr() > 0, x.untyped_storage().nbytes(), x.data),
    "assign it": lambda x: (lambda canvas: (canvas.__setitem__(0, x), canvas))(torch.zeros(2, *x.shape)),
    "assign to it": lambda x: (
        x.__setitem__(np.s_[:, 2:5, 3:9], torch.rand(3, 3, 6)),
        x.__setitem__(np.s_[:, 1:99, 0:2], 1),
        x,
    ),
    "reflected": lambda x: (1 - x, torch.ones(1) + x, x @ x.mT, -x),
    "cat": lambda x: (torch.cat([x, x]), torch.stack((x, x), dim=1), torch.stack([x, x.flip(1)])),
    "stack": lambda x: torch.stack([x, x]),
    "as output": lambda x: (torch.add(x.flip(2), 1, out=x), x),
    "iterate": list,
    "TorchScript": script(torch.nn.Sequential(v1.RandomResizedCrop(9), v1.Normalize([0.5], [2.0]))),
    "to image": v1.ToPILImage(),
    "v2 geometry": v2.Compose([v2.RandomResizedCrop(9), v2.RandomHorizontalFlip(), v2.ColorJitter(0.3)]),
    "dtype by class": v2.ToDtype({tv_tensors.Image: torch.float64, torch.Tensor: torch.float16, "others": None}),
    "tensor blur": v1.GaussianBlur(3),
    "noise": lambda x: x + torch.randn(x.shape),
    "zero deviation": v1.Normalize([0.5], [0.0]),
    "wrong channels": v2.Normalize([0.5] * 2, [0.5] * 2),
    "full-size mean": lambda x: functional.normalize(x, torch.rand(x.shape), [1.0]),
    "erase outside": lambda x: functional.erase(x, 5, 5, 999, 999, torch.ones(1, 1, 1)),
    "erase then normalize": v1.Compose([v1.RandomErasing(1), v1.Normalize([0.5], [0.5])]),
    "without torch function": under(torch._C.DisableTorchFunctionSubclass, lambda x: x.sum()),
    "inference mode": lambda x: (under(torch.inference_mode, lambda x: (x * 2).exp() + x)(x), x.is_inference()),
    "attribute": lambda x: (setattr(x, "name", "kept"), x.sum(), vars(x)),
}

for name, use in IMAGE_USES.items():
    scenario(lambda use=use: fetched(lambda path: attempt(use, load(path).resize((40, 30))), FILES[:3]), name=name)

for name, use in TENSOR_USES.items():

    def each_kind(use=use):
        def sample(kind):
            return attempt(use, TENSOR_STEPS[kind](random.Random(0), load(JPEGS[0]).resize((20, 16))))

        return fetched(sample, ["ToTensor", "PILToTensor", "ToImage", "v2 Normalize"])

    scenario(each_kind, name=f"tensor: {name}")


@scenario
def random_misuse():
    """Results are read only at the end, so that a value that changed late would show."""

    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        values, results = [Image.open(draw.choice(FILES))], []
        for _ in range(draw.randint(1, 7)):
            value = draw.choice(values)
            if isinstance(value, torch.Tensor):
                results.append(attempt(draw.choice(list(TENSOR_USES.values())), value))
            elif draw.random() < 0.3:
                results.append(attempt(draw.choice(list(IMAGE_USES.values())), value))
            else:
                steps = draw.choice([IMAGE_STEPS, TENSOR_STEPS])
                result = attempt(draw.choice(list(steps.values())), draw, value)
                (values if isinstance(result, torch.Tensor | Image.Image) else results).append(result)
        return [attempt(digest, value) for value in values + results]

    return fetched(sample, range(300 * SCALE), batch_size=3)


@scenario
def threads_that_share_a_sample():
    """The fetch's own thread goes on recording while the others compute."""
    tensor_uses = [
        lambda x: torch.rot90(x, 1, (1, 2)),
        lambda x: x.split(1)[0],
        lambda x: x.norm(),
        lambda x: (x * 2).clone(),
        lambda x: x.as_subclass(torch.Tensor),
        lambda x: torch.nn.Parameter(x),
        lambda x: torch.stack([x, x]),
        v2.RandomHorizontalFlip(1),
        lambda x: functional.erase(x, 1, 1, 3, 3, torch.ones(1, 1, 1)),
    ]
    image_uses = [np.array, Image.Image.copy, functional.to_tensor, lambda image: image.rotate(90), ImageOps.mirror]

    def shared(value, uses, draw):
        theirs = [pool.submit(use, value) for use in draw.choices(uses, k=3)]
        return [use(value) for use in draw.choices(uses, k=3)], [future.result() for future in theirs]

    def sample(case):
        draw, image = random.Random(case), load(JPEGS[case % 3]).resize((12, 10))
        tensor = draw.choice([functional.to_tensor, v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32)])])(image)
        enhancer = ImageEnhance.Contrast(image)
        enhanced = shared(enhancer, [lambda it: it.enhance(0.5), lambda it: it.degenerate], draw)
        return shared(tensor, tensor_uses, draw), shared(image.copy(), image_uses, draw), enhanced

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(3) as pool:
        results = fetched(sample, range(150 * SCALE), batch_size=3)
    sys.setswitchinterval(interval)
    return results


@scenario
def a_tensor_made_plain_within_a_call_of_torch():
    """As by another thread, at each point between torch's finding a subclass and its calling the subclass."""

    def sample(case):
        turn, convert = case
        tensor, events = convert(load(JPEGS[0]).resize((9, 9))), itertools.count()

        def make_plain(frame, *_):
            if frame.f_code.co_name == "handle_torch_function" and next(events) == turn:
                tensor.data_ptr()

        sys.setprofile(make_plain)
        try:
            return tensor.split(1)
        finally:
            sys.setprofile(None)

    return fetched(sample, list(itertools.product(range(12), [functional.to_tensor, v2.ToImage()])))


@scenario
def exact_tests_of_the_class():
    def double_if_plain(tensor):
        return tensor * 2 if type(tensor) is torch.Tensor else tensor

    def in_the_dataset(path):
        image = v2.ToImage()(load(path))
        return tv_tensors.Image is type(image), image

    def in_a_later_function(path):
        tensor = functional.to_tensor(load(path))
        return double_if_plain(tensor) if path == JPEGS[2] else tensor

    def decoded(path):
        return torchvision.io.decode_image(str(path)).__class__ is not torch.Tensor

    def collate(samples):
        return list(map(double_if_plain, samples))

    # Each stays alive, so that it is a loader of its own.
    uses = [(in_the_dataset, list), (in_a_later_function, list), (decoded, list)]
    uses += [(lambda path: functional.to_tensor(load(path)), collate)]
    workers = {"num_workers": 1, "multiprocessing_context": "fork"}
    loaders = [torch.utils.data.DataLoader(Mapped(use, JPEGS), 4, collate_fn=it, **workers) for use, it in uses]
    return [list(loader) for loader in loaders * 2], fetched(in_a_later_function, JPEGS, batch_size=4), sys.getprofile()


@scenario
def tensors_kept_from_a_failed_batch():
    kept = []

    def sample(path):
        kept.append(functional.to_tensor(load(path)))
        raise KeyError

    return attempt(fetched, sample, JPEGS), type(kept[0]) is torch.Tensor, torch.nn.Parameter(kept[0])


@scenario(native=1)
def arguments_changed_before_the_batch_is_computed():
    matrix, factor = np.array([1.0, 0.1, 0, 0, 1, 0]), np.array(0.5)

    def sample(path):
        image = load(path).transform((20, 20), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
        tensor = functional.to_tensor(ImageEnhance.Brightness(image).enhance(factor))
        matrix[2] += 1
        factor[()] += 0.1
        return tensor

    return fetched(sample, JPEGS[:4], batch_size=4)


@scenario(native=1)
def reading_on_after_a_png():
    def sample(path):
        file = io.BytesIO(path.read_bytes() + b"a label")
        return functional.to_tensor(Image.open(file).convert("RGB")), file.read()

    return fetched(sample, [path for path in FILES if path.suffix == ".png"])


@scenario
def opened_files():
    def after_with(path):
        with Image.open(path) as image:
            converted = image.convert("L")
        return converted, image, image.format, image.tile, image.fp

    def never_loaded(path):
        with Image.open(path) as image:
            pass
        return image.convert("L")

    def draft(path):
        image = Image.open(path)
        image.draft("L", (20, 20))
        return image.convert("RGB")

    def loaded(path):
        image = Image.open(path)
        image.load()
        return image.resize((9, 9)), image.load()[0, 0], pickle.loads(pickle.dumps(image)), dict(image.getexif())

    def verified(path):
        image = Image.open(path)
        image.verify()
        return image.convert("L")

    uses = (after_with, never_loaded, draft, loaded, verified)
    return [fetched(lambda path, use=use: attempt(use, path), FILES) for use in uses]


@scenario(native=1)
def reused_scratch_file():
    with tempfile.NamedTemporaryFile() as scratch:

        def sample(path):
            shutil.copyfile(path, scratch.name)
            return functional.to_tensor(datasets.folder.pil_loader(scratch.name))

        return fetched(sample, FILES * 3, batch_size=8)


@scenario
def settings_of_the_moment():
    def sample(path):
        return functional.normalize(functional.to_tensor(functional.gaussian_blur(load(path), [5, 5])), [0.3], [0.7])

    results = [fetched(under(it, sample), JPEGS[:2]) for it in (lambda: torch.autocast("cpu"), torch.inference_mode)]
    results.append(fetched(under(lambda: torch.device("cpu"), sample), JPEGS[:2]))
    torch.set_default_dtype(torch.float64)
    results.append(fetched(lambda path: sample(path) / 3, JPEGS[:2]))
    torch.set_default_dtype(torch.float32)
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, 9000
    results.append(fetched(lambda path: attempt(datasets.folder.pil_loader, path), JPEGS))
    Image.MAX_IMAGE_PIXELS = limit
    return results


@scenario
def time_limit_during_a_read():
    def expire(*_):
        raise TimeoutError

    class Slow(io.BytesIO):
        armed = False

        def read(self, *size):
            if self.armed:
                self.armed = False
                signal.raise_signal(signal.SIGALRM)
            return super().read(*size)

    def sample(path):
        file = Slow(path.read_bytes())
        image, file.armed = Image.open(file), True
        return attempt(image.convert, "L")

    signal.signal(signal.SIGALRM, expire)
    return fetched(sample, JPEGS[:2])


@scenario
def compiled_transforms():
    steps = torch.nn.Sequential(v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.3]))
    batch = torch.randint(256, (2, 3, 8, 8), dtype=torch.uint8)
    return torch.compile(steps, backend="eager", fullgraph=True)(batch)


@scenario
def outside_a_loader():
    tensor = functional.to_tensor(load(JPEGS[0]))
    return (
        type(tensor) is torch.Tensor,
        [type(torch.Tensor.data), type(torch.Tensor.as_subclass), torch.nn.Parameter.__new__.__module__],
        tensor,
        pickle.loads(pickle.dumps(functional.to_tensor)) is functional.to_tensor,
    )


if __name__ == "__main__":
    main()
