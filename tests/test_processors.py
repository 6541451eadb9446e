"""Hugging Face's image processors, Ultralytics and mmdetection give the same results under `stoker run`."""

import pytest
from support import ROOT, UV, run
from test_same_results import compare

PYTHON = ROOT / "build/others/bin/python"
PREVIOUS = ROOT / "build/previous/bin/python"
# What mmdetection needs beside the packages of `PYTHON`. Its pins would replace some of those.
MMDETECTION = [
    "mmdet==3.3.0",
    "mmcv-lite==2.1.0",
    "mmengine",
    "addict",
    "shapely",
    "termcolor",
    "terminaltables",
    "yapf",
]

pytestmark = pytest.mark.services


def test_hugging_face(images):
    compare("hugging_face", images, python=PYTHON)


def test_ultralytics(images):
    compare("yolo", images, python=PYTHON)


@pytest.mark.full
def test_every_processor(images):
    compare("hugging_face", images, python=PYTHON, TEST_EVERY_PROCESSOR=1)


@pytest.mark.full
@pytest.mark.parametrize("name", ["hugging_face", "yolo"])
def test_the_releases_before(name, images):
    compare(name, images, python=PREVIOUS)


@pytest.mark.full
def test_mmdetection(images):
    overlay = ROOT / "build/versions/mmdetection"
    run(UV, "pip", "install", "--python", PYTHON, "--no-deps", "--target", overlay, *MMDETECTION)
    report = compare("mmdetection", images, python=PYTHON, PYTHONPATH=overlay)
    assert all(loader["native_share"] + loader["partly_native_share"] > 0 for loader in report["loaders"])
