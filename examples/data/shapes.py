"""Finds the images for the examples: the folder on the command line, or else a few that it draws."""

import atexit
import random
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw


def image_root() -> Path:
    if len(sys.argv) > 1:
        return Path(sys.argv[1])
    root, generator = Path(tempfile.mkdtemp()), random.Random(0)
    atexit.register(shutil.rmtree, root)
    for colour in ("red", "green", "blue"):
        (root / colour).mkdir()
        for index in range(128):
            picture = Image.effect_noise((160, 120), 40).convert("RGB")
            centre = generator.randint(50, 110), generator.randint(40, 80)
            ImageDraw.Draw(picture).regular_polygon((centre, 55), generator.randint(3, 8), fill=colour)
            picture.save(root / colour / f"{index}.jpg")
    return root
