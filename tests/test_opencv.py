"""OpenCV's calls and Albumentations' transforms give the same results under `stoker run`."""

import pytest
from support import PYTHON, ROOT, UV, run
from test_same_results import compare

OTHERS = ROOT / "build/others/bin/python"
SCENARIOS = {"opencv_calls": PYTHON, "albumentations_steps": OTHERS}
# Each has other arithmetic than the newest OpenCV as it is installed.
PREVIOUS = {
    "opencv-4": ["opencv-python-headless==4.*", "albumentations==2.0.7"],
    "opencv-5.0": ["opencv-python-headless==5.0.*"],
}


def check(name, images, *ways, **settings):
    report = compare(name, images, *ways, python=SCENARIOS[name], **settings)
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
@pytest.mark.parametrize("versions", PREVIOUS)
def test_previous_releases(versions, name, images):
    overlay = ROOT / "build" / "versions" / versions
    run(UV, "pip", "install", "--python", PYTHON, "--no-deps", "--target", overlay, *PREVIOUS[versions])
    found = run(SCENARIOS[name], "-c", "import cv2; print(cv2.__version__)", env={"PYTHONPATH": overlay}).stdout
    assert found.startswith(versions.removeprefix("opencv-"))
    check(name, images, PYTHONPATH=overlay)
