"""The suite: loaders as other projects and their users write them. None knows about Stoker.

Each function takes a folder that `suite_data` made, and gives a loader with the number of samples in an epoch.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader, Subset

os.environ.update(
    DO_NOT_TRACK="1",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    LIGHTLY_DID_VERSION_CHECK="True",
    NO_ALBUMENTATIONS_UPDATE="1",
    YOLO_AUTOINSTALL="false",
    YOLO_OFFLINE="true",
    YOLO_VERBOSE="false",
)

WORKERS = 1
# Of the objects in the photos, with the background.
CLASSES = 21
# In each video.
FRAMES = 180

Counted = tuple[Any, int]


def files(folder: str, pattern: str) -> list[str]:
    return sorted(map(str, Path(folder).glob(pattern)))


def shuffled(dataset: Any, batch: int, *, most: int | None = None, **options: Any) -> Counted:
    if most is not None:
        dataset = Subset(dataset, range(min(most, len(dataset))))
    return DataLoader(dataset, batch, shuffle=True, num_workers=WORKERS, **options), len(dataset)


class Mapped:
    """A data set that makes each sample from an item, such as a path."""

    def __init__(self, items: Any, make: Callable[[Any], Any]) -> None:
        self.items, self.make = items, make

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.make(self.items[index])
