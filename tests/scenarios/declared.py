"""Each declared operator's probe, on real files in place of the self-check's noise, and then random chains of them."""

import importlib.util
import random
import sys

from harness import FILES, SCALE, SEED, attempt, fetched, main, scenario
from PIL import Image
from stoker._agent import libraries
from stoker._agent.libraries.declaration import in_order as every_operator


def in_order():
    """Those whose libraries this Python has."""
    return [it for it in every_operator() if all(importlib.util.find_spec(name.split(".")[0]) for name in it.modules)]


for folder in libraries.FOLDERS.values():
    libraries.load(folder)
for operator in in_order():
    for module in operator.modules:
        importlib.import_module(module)


def prepared(operator, image, draw):
    """An image that the probe's cases fit."""
    size = [side + draw.randrange(12) for side in operator.size]
    return image.convert(draw.choice(operator.modes)).resize(size)


def alone(operator):
    draw = random.Random(f"{SEED} {operator.name}")

    def decoded():
        images = [prepared(operator, Image.open(path), draw) for path in FILES[::3] * SCALE]
        return fetched(operator.probe, images, batch_size=3)

    def transformed():
        if blur := sys.modules.get("_stoker._agent.libraries.torchvision.gaussian_blur"):
            blur._sums_in_order.clear()
        paths = FILES[::3] * SCALE
        return fetched(lambda path: operator.probe(prepared(operator, Image.open(path), draw)), paths, batch_size=3)

    is_decoder = operator.takes in ("array", "file")
    scenario(decoded if is_decoder else transformed, name=operator.name, native=None if is_decoder else 1)


for operator in in_order():
    alone(operator)


@scenario
def random_chains():
    on_images = [it for it in in_order() if it.takes == "image"]
    on_tensors = [it for it in in_order() if it.takes == "tensor"]

    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        image = Image.open(draw.choice(FILES))
        for operator in draw.choices(on_images, k=draw.randint(1, 4)):
            result = draw.choice(operator.probe(prepared(operator, image, draw)))
            image = result if isinstance(result, Image.Image) else image
        operator = draw.choice(on_tensors)
        return draw.choice(operator.probe(prepared(operator, image, draw)))

    return fetched(lambda case: attempt(sample, case), range(40 * SCALE), batch_size=7)


if __name__ == "__main__":
    main()
