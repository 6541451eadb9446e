"""Prints the suite's table in `docs/benchmarks.md`, which gives the method."""

import argparse
import shutil
import statistics
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

from contestant import Contestant
from tables import heading, row, spread

LOADERS = {
    "tv2:imagenet": "torchvision v2 on Pillow images",
    "clip_wds:train": "open_clip on WebDataset",
    "multicrop:dino": "lightly's DINO views",
    "diffusion:sd512": "Large photos for diffusion",
    "tv2:segment": "torchvision v2, segmentation",
    "tv2:detect": "torchvision v2, detection with masks",
    "tv2:decode_eval": "`decode_image`, validation",
    "tv2:decode_aug": "`decode_image`, TrivialAugment",
    "tv2:torchcodec": "torchcodec's `decode_image`",
    "albu:cls": "Albumentations, classification",
    "albu:seg": "Albumentations, segmentation",
    "yolo:detect": "Ultralytics",
    "yolo:large": "Ultralytics on large photos",
    "hf_images:vit": "Hugging Face's ViT processor",
    "hf_images:detr": "Hugging Face's DETR processor",
    "audio:whisper_flac": "Whisper's features from FLAC",
    "audio:mel": "torchaudio's resampling and mel",
    "video:torchcodec": "Video clips from torchcodec",
    "monai_ct:plain": "MONAI on CT volumes",
    "arrays:npz": "Compressed `.npz` tiles",
    "arrays:h5": "HDF5 tiles",
    "arrays:npy": "`.npy` tiles",
}
EPOCHS = 6


def _data(options: argparse.Namespace) -> Path:
    folder: Path = options.data.absolute() / "suite"
    if not folder.with_suffix(".finished").exists():
        shutil.rmtree(folder, ignore_errors=True)
        script = Path(__file__).with_name("suite_data.py")
        subprocess.run([options.others, script, folder, options.photos, options.speech], check=True)
        folder.with_suffix(".finished").touch()
    return folder


def _compare(name: str, options: argparse.Namespace, flags: list[str]) -> tuple[list[float], list[list[float]]]:
    """Stock's CPU milliseconds a sample, and for each epoch every round's gain."""
    data, costs, gains = _data(options), [], [list[float]() for _ in range(EPOCHS)]
    how: dict[str, Any] = {"python": options.others, "flags": flags, "script": "measure_suite.py"}
    with closing(Contestant(name, data / "main", data / "warm", **how)) as stock_process:
        for round_ in range(options.rounds):
            # A new process has an empty cache, and has learned nothing about this data.
            with closing(Contestant(name, data / "main", data / "warm", stoker=True, **how)) as our_process:
                for number in range(EPOCHS):
                    order = -1 if (round_ + number) % 2 else 1
                    stock, ours = [it.epoch(number) for it in (stock_process, our_process)[::order]][::order]
                    if stock.digest != ours.digest:
                        raise SystemExit(f"error: {name}: the batches of epoch {number + 1} differ from stock's")
                    # These epochs are short, so what stock spends on starting its workers is taken from both.
                    seconds = stock.cpu_seconds - stock.start_up
                    costs.append(1e3 * seconds / stock.samples)
                    gains[number].append(seconds / (ours.cpu_seconds - stock.start_up))
    return costs, gains


def table(options: argparse.Namespace, *, cache: str | None = None) -> None:
    title = "The suite" if cache is None else f"The suite, with --cache={cache}"
    epochs = (f"Epoch {number + 1}" for number in range(EPOCHS))
    heading(f"{title}: times less CPU than stock", "Loader", "What", "Stock, CPU ms", *epochs)
    for name, what in LOADERS.items():
        if not options.only or any(part in name for part in options.only.split(",")):
            costs, gains = _compare(name, options, [] if cache is None else [f"--cache={cache}"])
            row(
                f"`{name}`",
                what,
                f"{statistics.median(costs):.1f}",
                *(spread(it, 2 if min(it) < 2 else 1) for it in gains),
            )
