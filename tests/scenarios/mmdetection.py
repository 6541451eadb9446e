"""mmdetection's data set and its pipelines for Faster R-CNN and RTMDet, with a few steps of training on each."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
from harness import JPEGS, digest, main, scenario
from PIL import Image

# mmdetection imports mmcv's compiled operators, which mmcv-lite lacks and no pipeline calls.
sys.modules["mmcv._ext"] = mock.MagicMock(__spec__=mock.Mock())

from mmdet.datasets import CocoDataset  # noqa: E402
from mmengine.dataset import pseudo_collate  # noqa: E402
from mmengine.registry import init_default_scope  # noqa: E402

init_default_scope("mmdet")
LOADING = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_bbox": True}]
FLIP = {"type": "RandomFlip", "prob": 0.5}


def trained(steps):
    with tempfile.TemporaryDirectory() as folder:
        images = [
            {"id": index, "file_name": str(path), **dict(zip(("width", "height"), Image.open(path).size, strict=True))}
            for index, path in enumerate(JPEGS[:8])
        ]
        box = {"bbox": [9, 12, 50, 40], "area": 2000, "category_id": 1, "iscrowd": 0}
        boxes = [{"id": it["id"], "image_id": it["id"], **box} for it in images]
        file = Path(folder, "instances.json")
        file.write_text(json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]}))
        pipeline = [*LOADING, *steps, {"type": "PackDetInputs"}]
        with contextlib.redirect_stdout(sys.stderr):
            dataset = CocoDataset(
                ann_file=str(file), data_prefix={"img": ""}, metainfo={"classes": ("a",)}, pipeline=pipeline
            )
    model, results = torch.nn.Conv2d(3, 4, 5, 4), []
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    loader = torch.utils.data.DataLoader(dataset, 2, shuffle=True, num_workers=1, collate_fn=pseudo_collate)
    for batch in [*loader, *loader]:
        boxes = [it.gt_instances.bboxes.tensor for it in batch["data_samples"]]
        pairs = zip(batch["inputs"], boxes, strict=True)
        loss = sum((model(image / 255).mean((1, 2)) - box / 100).square().sum() for image, box in pairs)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        results.append(digest([batch["inputs"], boxes, loss]))
    return results


@scenario
def faster_rcnn():
    return trained([{"type": "Resize", "scale": (333, 200), "keep_ratio": True}, FLIP])


@scenario
def rtmdet():
    return trained(
        [
            {"type": "CachedMosaic", "img_scale": (128, 128), "pad_val": 114.0},
            {"type": "RandomResize", "scale": (256, 256), "ratio_range": (0.5, 2.0), "keep_ratio": True},
            {"type": "RandomCrop", "crop_size": (128, 128), "allow_negative_crop": True},
            {"type": "YOLOXHSVRandomAug"},
            FLIP,
            {"type": "Pad", "size": (128, 128), "pad_val": {"img": (114, 114, 114)}},
            {"type": "CachedMixUp", "img_scale": (128, 128), "ratio_range": (1.0, 1.0)},
        ]
    )


if __name__ == "__main__":
    main()
