"""torchvision's `Compose`, whose commonest transforms the agent takes short cuts through."""

import math
from unittest import mock

import torch
from harness import JPEGS, attempt, fetched, load, main, scenario
from PIL import Image
from torchvision import io, transforms, tv_tensors
from torchvision.transforms import v2


def usual(t, **options):
    tensor = [t.ToImage(), t.ToDtype(torch.float32, scale=True)] if t is v2 else [t.ToTensor()]
    geometry = t.RandomResizedCrop(24, **options), t.RandomHorizontalFlip(), t.RandomVerticalFlip(0.3)
    return t.Compose([*geometry, *tensor, t.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])])


def through(steps, read=load):
    def sample(path):
        result = steps(read(path))
        return result, isinstance(result, torch.Tensor) and result._is_view()

    return fetched(lambda path: attempt(sample, path), JPEGS[:6], batch_size=3)


def both(function):
    for t in (transforms, v2):
        scenario(lambda t=t: function(t), name=f"{function.__name__} in {t.__name__}")


@scenario(native=1)
def plain():
    mixed = [*usual(v2).transforms[:2], *usual(transforms).transforms[2:-1], usual(v2).transforms[-1]]
    composed = usual(transforms), usual(v2), transforms.Compose(usual(v2).transforms), v2.Compose(mixed)
    return fetched(lambda path: [steps(load(path)) for steps in composed], JPEGS * 2, batch_size=4)


@both
def odd_arguments(t):
    modes = [*t.InterpolationMode, "bicubic", "nearest-exact", "no such mode"]
    cases = [{"interpolation": mode} for mode in modes]
    cases += [{"antialias": False}, {"scale": (1, 1), "ratio": (1, 1)}, {"ratio": (90, 99)}, {"scale": (0, 0)}]
    return [attempt(lambda case=case: through(usual(t, **case))) for case in cases]


@both
def other_inputs(t):
    readers = [lambda path, mode=mode: load(path).convert(mode) for mode in ("L", "RGBA", "P", "F")]
    readers += [lambda path: io.decode_image(str(path), mode="RGB"), lambda path: [load(path), 3], str]
    return [through(steps, read) for read in readers for steps in (usual(t), t.Compose(usual(t).transforms[:3]))]


@both
def images_in_memory(t):
    def read(path, mode):
        return Image.frombytes(mode, (32, 32), load(path).convert(mode).resize((32, 32)).tobytes())

    steps = t.Compose([t.RandomCrop(32, 4), *usual(t).transforms[1:-1], t.Normalize([0.4], [0.3])])
    return [through(steps, lambda path, mode=mode: read(path, mode)) for mode in ("RGB", "L", "RGBA")]


@scenario
def conversions_of_tensors():
    halves = [0.5] * 3, [0.2] * 3
    to_float = v2.ToDtype(torch.float32, scale=True)
    runs = [
        [to_float, v2.Normalize(*halves)],
        [v2.ToImage(), to_float, v2.Normalize(*halves, inplace=True), v2.ToPureTensor()],
        [transforms.ConvertImageDtype(torch.float32), transforms.Normalize(*halves)],
        [v2.ToDtype(torch.float16, scale=True), v2.Normalize(*halves)],
        [to_float, v2.ToDtype(torch.uint8, scale=True), v2.ToDtype(torch.int64)],
        [v2.ToImage(), v2.ToPureTensor()],
        [v2.Normalize(*halves)],
        [v2.Normalize(*halves, inplace=True), v2.ToDtype(torch.float64)],
        [transforms.ToTensor()],
        [to_float, v2.Normalize([0.5] * 2, [0.2] * 2)],
    ]
    kinds = [lambda it: it, tv_tensors.Image, tv_tensors.Mask, lambda it: it[:, 3:40, 5:], lambda it: it[:1].squeeze(0)]
    kinds += [lambda it: it[None], lambda it: it.float() / 300]

    def twice(steps):
        # A step in place also changes what the script still holds.
        return lambda tensor: (steps(tensor), tensor)

    readers = [lambda path, kind=kind: kind(io.decode_image(str(path), mode="RGB")) for kind in kinds]
    return [through(twice(t.Compose(run)), read) for t in (transforms, v2) for run in runs for read in readers]


@both
def settings_that_change(t):
    steps = usual(t)
    crop, flip, normalize = steps.transforms[0], steps.transforms[1], steps.transforms[-1]

    def changing(image):
        crop.size, flip.p, normalize.inplace = (crop.size[0] + 1, 20), 1 - flip.p / 2, not normalize.inplace
        normalize.mean[1] += 0.1
        return steps(image)

    return through(changing)


@both
def a_probability_beside_the_draw(t):
    def flipped(image):
        state = torch.get_rng_state()
        drawn, results = torch.rand(1).item(), []
        for p in (drawn, math.nextafter(drawn, 1), drawn + 1e-7):
            torch.set_rng_state(state)
            results.append(t.Compose([t.RandomHorizontalFlip(p)])(image))
        return results

    return through(flipped)


@both
def hooks_and_patches(t):
    steps, seen = usual(t), []

    def noting(stock):
        return lambda *arguments, **keywords: seen.append(len(arguments)) or stock(*arguments, **keywords)

    results = [through(steps)]
    flip = steps.transforms[1]
    for owner, name in ((t.Normalize, "forward"), (t.functional, "normalize"), (flip, "forward"), (torch, "rand")):
        with mock.patch.object(owner, name, noting(getattr(owner, name))):
            results += [through(steps), len(seen)]
    for register in (steps.transforms[-1].register_forward_hook, torch.nn.modules.module.register_module_forward_hook):
        with register(lambda module, *_: seen.append(type(module).__name__)):
            results.append(through(steps))
    return results, seen


if __name__ == "__main__":
    main()
