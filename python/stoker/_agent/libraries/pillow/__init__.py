"""Pillow's operators."""

import PIL
from PIL import Image

if not isinstance(vars(Image.Image).get("im"), property):
    raise RuntimeError(f"it is Pillow {PIL.__version__}, and Stoker needs 11 or later")
