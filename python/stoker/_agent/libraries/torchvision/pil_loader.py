"""Hooks `ImageFolder`'s `pil_loader`, to skip Pillow's parsing of a plain JPEG's header.

That parsing costs more than reading the pixels from the cache. All that outlives `pil_loader` is the image's `info`,
which depends only on the metadata segments. Those are the same in most files, so Pillow reads each set once.
"""

import builtins
import io
import sys
from typing import Any

from PIL import Image

from ...._common.interruptions import let_interruptions_through
from ...lazy.fetch import Fetch, contain, current
from ...lazy.image import image_of
from ...patching import Function, Originals, replace
from ..declaration import Binding, add_bindings
from ..jpeg_files import read_file
from ..pillow.files import recorded_file
from ..pillow.streams import FileContents

_MOST_REMEMBERED = 64
_LONGEST_METADATA = 512
# Other metadata can warn, change the image's class, or be changed in place.
_PLAIN_KEYS = {"jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi", "adobe", "adobe_transform", "comment"}
# JPEG, PNG and WebP. Pillow's other readers may use a file's name or descriptor.
_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"RIFF")
# Any other file is read twice, so after this many in a row the short way is tried only now and then.
_MOST_MISSES = 16


def _install(module: Any, _: str) -> None:
    replace(module, "pil_loader", lambda stock: _Shortcut(stock, module).hook())


def _load(file: bytes) -> Any:
    """What `pil_loader` does, without reading the file again. Errors are left for it to raise, with the name."""
    try:
        return Image.open(FileContents(file)).convert("RGB")
    except Exception as error:
        let_interruptions_through(error)
        return None


class _Shortcut:
    def __init__(self, stock: Function, module: Any) -> None:
        self.stock, self.module = stock, module
        self.infos: dict[bytes, dict[Any, Any]] = {}
        self.misses = 0
        self.skipped = Originals("PIL", module, "Image.open", "Image.Image.convert")

    def hook(self) -> Function:
        def pil_loader(path: Any) -> Any:
            fetch, file, image, metadata = current.fetch, None, None, None
            if fetch is not None and not fetch.timing["JPEG"].is_ours:
                return self.stock(path)
            if fetch is not None and (self.misses < _MOST_MISSES or self.misses % _MOST_MISSES == 0):
                try:
                    file = read_file(path) if self._is_unpatched() and fetch.variant("JPEG") else None
                    image, metadata = self._open(file, fetch) if file else (None, None)
                except BaseException as error:
                    contain(error)
            if image is None and file and file.startswith(_STARTS):
                image = _load(file)
            if image is None:
                self.misses += fetch is not None
                return self.stock(path)
            self.misses = 0
            if metadata is not None and len(self.infos) < _MOST_REMEMBERED and _PLAIN_KEYS.issuperset(image.info):
                self.infos[metadata] = dict(image.info)
            return image

        return pil_loader

    def _open(self, file: bytes, fetch: Fetch) -> tuple[Any, bytes | None]:
        """The image; or, if Pillow has yet to read them, the file's metadata segments."""
        opened = fetch.engine().open_jpeg(file, True)
        if opened is None or len(opened[1]) > _LONGEST_METADATA:
            return None, None
        recipe, metadata, _ = opened
        info, limit, (width, height) = self.infos.get(metadata), Image.MAX_IMAGE_PIXELS, recipe.size
        if info is None or (limit is not None and width * height > limit):
            return None, metadata
        core = recorded_file(recipe, sys.modules["PIL.JpegImagePlugin"].JpegImageFile, file, fetch)
        image = image_of(core if core.mode == "RGB" else core.convert("RGB"))
        image.info = dict(info)
        return image, None

    def _is_unpatched(self) -> bool:
        """Whether what the shortcut skips is still Python's and Pillow's own."""
        if "JPEG" not in Image.OPEN or builtins.open is not io.open or "open" in vars(self.module):
            return False
        opener = Image.OPEN["JPEG"][0]
        return getattr(opener, "__module__", None) == "PIL.JpegImagePlugin" and self.skipped.are_intact()


add_bindings(Binding("torchvision.datasets.folder", _install))
