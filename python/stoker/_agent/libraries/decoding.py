"""What the decoders of OpenCV, torchvision and torchcodec share: from a file to the channels that are asked for."""

from typing import NamedTuple

from ..._native import ImageFile, Recipe, Unusual
from ..lazy.fetch import Fetch
from ..report.timing import clock
from ..verify.verifier import Origin
from .jpeg_files import MOST_FILE_BYTES, SMALLEST_FILE

# Of a PNG or a WebP. A mask's file is small however many it has.
_FEWEST_PIXELS = 8192

# The arguments of `mix_gray`.
GrayMix = tuple[tuple[int, int, int], int]


class Channels(NamedTuple):
    """An image whose channels are some of a recipe's planes. Of a 16-bit channel, that is its high bytes."""

    planes: Recipe
    order: tuple[int, ...]

    def recipe(self) -> Recipe:
        is_in_order = self.order == tuple(range(self.planes.channels))
        return self.planes if is_in_order else then(self.planes, "permute", self.order)


def then(recipe: Recipe, name: str, *arguments: object) -> Recipe:
    if (longer := recipe.then(name, *arguments)) is None:
        raise Unusual("very large image")
    return longer


def parse(file: bytes) -> ImageFile:
    """Raises `Unusual` for a file that is the library's to decode."""
    if len(file) > MOST_FILE_BYTES:
        raise Unusual("file that is over 256 MiB")
    if len(file) < SMALLEST_FILE and file.startswith(b"\xff"):
        raise Unusual("JPEG of under 8 KB")
    image = ImageFile(file)
    width, height = image.size
    if min(width, height) < 2 or (image.format != "JPEG" and width * height < _FEWEST_PIXELS):
        raise Unusual("very small image")
    return image


def open_file(
    image: ImageFile, channels: int, mix: GrayMix | None, operator: str, fetch: Fetch, is_on_disk: bool
) -> tuple[Channels, Origin]:
    """The file as gray, RGB or RGBA, for 1, 3 or 4 `channels`; or for 0, as it is stored. Raises `Unusual`."""
    if not fetch.variant(operator):
        raise Unusual(f"{image.format} file, which failed its self-check")
    if not fetch.timing[operator].is_ours:
        raise Unusual(f"{image.format} file, which the library does faster")
    stored, palette = image.channels, image.palette if channels else None
    is_color = stored >= 3 or palette is not None
    mixes = channels == 1 and is_color and image.format != "JPEG"
    if mixes and (mix is None or image.depth == 16 or image.has_color_space):
        raise Unusual(f"{image.format} file of this kind as gray")
    if channels == 2 or (channels == 4 and stored not in (2, 4)):
        raise Unusual(f"{image.format} file with these channels")
    start = clock()
    planes = image.recipe(fetch.engine(), is_on_disk, channels == 1)
    if palette is not None:
        planes = then(planes, "palette", palette, 3)
    if mixes and mix is not None:
        planes = then(planes, "mix_gray", *mix)
    order = ((0, 1, 2, 3) if is_color else (0, 0, 0, 1))[: channels or stored]
    seconds = clock() - start
    origin = fetch.admit(planes.held_bytes, operator)
    origin.seconds += seconds
    return Channels(planes, tuple(2 * it for it in order) if image.depth == 16 else order), origin


def leave(fetch: Fetch, library: str, unusual: Unusual) -> None:
    fetch.leave(fetch.admit(0, library), f"decoding a {unusual}")
