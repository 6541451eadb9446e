"""lightly's data set, with DINO's eight views of each photo."""

from lightly.data import LightlyDataset
from lightly.transforms import DINOTransform

from . import Counted, shuffled


def dino(folder: str) -> Counted:
    return shuffled(LightlyDataset(f"{folder}/cls", transform=DINOTransform()), 16, most=128)
