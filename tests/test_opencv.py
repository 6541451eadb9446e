"""OpenCV's calls and Albumentations' transforms give the same results under `stoker run`."""

import pytest
from support import PYTHON, ROOT, run
from test_same_results import compare

OTHERS = ROOT / "build/others/bin/python"
SCENARIOS = {"opencv_calls": PYTHON, "albumentations_steps": OTHERS}
PREVIOUS = ROOT / "build/previous/bin/python"


def check(name, images, *ways, python=None, **settings):
    report = compare(name, images, *ways, python=python or SCENARIOS[name], **settings)
    assert not [loader for loader in report["loaders"] if loader["mismatches"]]


def test_opencv(images):
    check("opencv_calls", images)


@pytest.mark.services
def test_albumentations(images):
    check("albumentations_steps", images)


@pytest.mark.full
@pytest.mark.parametrize("name", SCENARIOS)
def test_many_more_cases(name, images):
    check(name, images, TEST_SEED=1, TEST_SCALE=8)


@pytest.mark.full
def test_without_ipp_or_vectors(images):
    check("opencv_calls", images, {}, {"STOKER_PORTABLE": 1}, OPENCV_IPP="disabled")


@pytest.mark.full
@pytest.mark.parametrize("name", SCENARIOS)
def test_previous_releases(name, images):
    """OpenCV 4 has other arithmetic."""
    assert run(PREVIOUS, "-c", "import cv2; print(cv2.__version__)").stdout.startswith("4.")
    check(name, images, python=PREVIOUS)
