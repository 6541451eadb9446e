"""Starts recording from an opened file, leaving the image as Pillow's `load` would."""

import io
import sys
from collections.abc import Callable
from typing import Any

from PIL import Image

from ...._native import ImageFile, Recipe, Unusual
from ...lazy.fetch import Fetch, contain, current
from ...lazy.image import CHANNELS, MODES, Core, RecordedCore, pixels_of, with_blank
from ...lazy.replay import Replay
from ...report.timing import clock
from ..decoding import then
from . import streams

# Subclasses may load differently, so they are not included.
_FORMATS = {
    ("PIL.JpegImagePlugin", "JpegImageFile"): "JPEG",
    ("PIL.PngImagePlugin", "PngImageFile"): "PNG",
    ("PIL.WebPImagePlugin", "WebPImageFile"): "WEBP",
}


def start_recording(image: Any, fetch: Fetch) -> RecordedCore | None:
    """Makes a recorded core the image's own, or leaves the image for Pillow to load. Never raises for a bad file."""
    kind, state = type(image), vars(image)
    if state.get("fp") is None or state.get("_stoker_declined") is fetch.generation:
        return None
    format_ = _FORMATS.get((kind.__module__, kind.__name__))
    if format_ is not None and not fetch.timing[format_].is_ours:
        return None
    try:
        if format_ is None:
            raise Unusual(f"file of format {image.format}")
        file, is_on_disk = _read(image, format_, fetch), streams.is_on_disk(image.fp)
        start = clock()
        try:
            if format_ == "PNG":
                recipe = _open_png(image, file, fetch, is_on_disk)
            else:
                recipe = fetch.engine().open(format_, file, image.size, CHANNELS[image.mode], is_on_disk)
        except Unusual:
            if format_ == "JPEG":
                image._stoker_offer = file, is_on_disk
                if not image._exclusive_fp and not streams.is_builtin(image.fp):
                    image.fp = io.BytesIO(file)
            raise
        blank = None if image.mode in CHANNELS else blank_of(image, Image.core.new(image.mode, (1, 1)))  # type: ignore[attr-defined]
        seconds = clock() - start
    except Unusual as unusual:
        image._stoker_declined = fetch.generation
        fetch.leave(fetch.admit(0, "Pillow"), f"decoding a {unusual}")
        return None
    except BaseException as error:
        contain(error)
        return None

    core = image._im = recorded_file(recipe, kind, file, fetch, blank)
    core.origin.seconds += seconds
    _mark_loaded(image, format_)
    return core


def _open_png(image: Any, file: bytes, fetch: Fetch, is_on_disk: bool) -> Recipe:
    parsed = ImageFile(file)
    is_deep, channels = parsed.depth == 16, parsed.channels
    mode = "P" if parsed.palette else "I;16" if is_deep and channels == 1 else MODES.get(channels)
    if (parsed.size, mode) != (image.size, image.mode):
        raise Unusual("file whose header can be read two ways")
    recipe = parsed.recipe(fetch.engine(), is_on_disk, False)
    # Of 16-bit colour, Pillow keeps the high bytes.
    return then(recipe, "permute", (1, 0) if channels == 1 else (0, 2, 4, 6)[:channels]) if is_deep else recipe


def blank_of(image: Any, core: Core) -> Core:
    """Has Pillow give a small core the image's palette, as it does when it loads the image."""
    stand_in: Any = Image.Image()
    stand_in._im, stand_in.palette, stand_in.info = core, image.palette, image.info
    stand_in.load()
    return core


def recorded_file(recipe: Recipe, kind: Any, file: bytes, fetch: Fetch, blank: Core = None) -> RecordedCore:
    """`kind` is Pillow's class for the file's format."""
    origin = fetch.admit(recipe.held_bytes, kind.format)
    replay: Replay = (None, _decode, (kind, file))
    # The script may have put its own palette on the image before it was loaded.
    return RecordedCore(recipe, replay if blank is None else (replay, with_blank, (blank,)), origin, fetch, blank)


def _decode(kind: Any, file: bytes) -> Core:
    image = kind(io.BytesIO(file))
    image.load()
    return image.im


def _read(image: Any, format_: str, fetch: Fetch) -> bytes:
    if image.mode not in CHANNELS and (format_ != "PNG" or image.mode not in ("P", "I;16")):
        raise Unusual(f"{format_} file in mode {image.mode}")
    if not fetch.variant(format_):
        raise Unusual(f"{format_} file, which failed its self-check")
    if format_ == "WEBP":
        file = vars(image).pop("_stoker_file", None)
        if file is None or image.n_frames != 1:
            raise Unusual("WebP file that is animated, or was opened earlier")
        return file  # type: ignore[no-any-return]
    if image.decoderconfig or len(image.tile) != 1 or image.tile[0][1] != (0, 0, *image.size):
        raise Unusual(f"{format_} file in part, or after draft() or thumbnail()")
    _, _, offset, arguments = image.tile[0]
    file = streams.contents(image.fp, is_png=format_ == "PNG", offset=offset)
    if file is None:
        raise Unusual("file that is over 256 MiB or can't be read again")
    if (file.find(b"IDAT") + 4 != offset) if format_ == "PNG" else (offset, arguments) != (0, (image.mode, "")):
        raise Unusual(f"{format_} image inside another file")
    return file


def _mark_loaded(image: Any, format_: str) -> None:
    image.tile, image.readonly, image.map = [], 0, None
    if format_ == "PNG":
        image._text = image.png.im_text
        image.png.close()
        image.png = None
    elif format_ == "WEBP":
        image.info.update(timestamp=0, duration=0)
        image._WebPImageFile__loaded = 0
    if image._exclusive_fp and image._close_exclusive_fp_after_loading:
        image.fp.close()
    image.fp = None


def hook_webp_open(stock: Callable[[Any], None]) -> Callable[[Any], None]:
    """Pillow reads all of a WebP file as it opens it, so that is when the snapshot is due."""

    def hook(self: Any) -> None:
        stream = self.fp
        if current.fetch is None or stream.tell() != 0:
            return stock(self)
        try:
            tee = self.fp = streams.Tee(stream)
            stock(self)
        finally:
            self.fp = stream
        self._stoker_file = tee.contents()

    return hook


def offer_to_cache(image: Any) -> None:
    """After Pillow has loaded a JPEG, such as one with rare subsampling, so that it need not again."""
    vars(image).pop("_stoker_file", None)
    file, is_on_disk = vars(image).pop("_stoker_offer", (None, False))
    # With this flag, a load that succeeds doesn't show that the file is sound.
    if file is not None and current.fetch is not None and not sys.modules["PIL.ImageFile"].LOAD_TRUNCATED_IMAGES:
        try:
            channels = CHANNELS[image.mode]
            current.fetch.engine().remember(file, image.size, channels, is_on_disk, lambda: pixels_of(image.im))
        except BaseException as error:
            contain(error)
