"""CT volumes in NIfTI, with the steps of MONAI's spleen tutorial. A sample is a volume, and gives four patches."""

import torch

from . import WORKERS, Counted, files


def plain(folder: str) -> Counted:
    # MONAI 1.6 can't be imported with torch 2.16 otherwise.
    torch.jit.interface = lambda kind: kind  # type: ignore[attr-defined]
    from monai import data
    from monai import transforms as t

    both = ["image", "label"]
    steps = [
        t.LoadImaged(both),
        t.EnsureChannelFirstd(both),
        t.ScaleIntensityRanged("image", -57, 164, 0.0, 1.0, clip=True),
        t.CropForegroundd(both, "image", allow_smaller=True),
        t.Orientationd(both, "RAS"),
        t.Spacingd(both, (1.5, 1.5, 2.0), mode=("bilinear", "nearest")),
        t.RandCropByPosNegLabeld(both, "label", (96, 96, 96), num_samples=4, image_key="image"),
        t.RandFlipd(both, 0.5, 0),
        t.RandShiftIntensityd("image", 0.1, prob=0.5),
    ]
    pairs = zip(files(folder, "ct/images/*"), files(folder, "ct/labels/*"), strict=True)
    rows = [{"image": image, "label": label} for image, label in pairs]
    dataset = data.Dataset(rows, t.Compose(steps).set_random_state(0))
    return data.DataLoader(dataset, batch_size=2, shuffle=True, num_workers=WORKERS), len(rows)
