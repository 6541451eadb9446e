"""Training scripts for other people's libraries get the same batches and weights under `stoker run`."""

import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT

sys.path.insert(0, str(ROOT / "benchmarks"))
from other_benchmarks import whole_runs
from other_scripts import FROM_PACKAGES

PARTLY_NATIVE = ("OpenCV and Albumentations", "CIFAR-10's class")


@pytest.mark.services
@pytest.mark.parametrize("name", FROM_PACKAGES)
def test_the_same_results(name, tmp_path):
    generator = np.random.default_rng(0)
    for index in range(130):
        (tmp_path / f"photos/{index % 3}").mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(0, 256, (150, 200, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"photos/{index % 3}/{index}.jpg")
    assert whole_runs(str(ROOT / "build/others/bin/python"), name, tmp_path / "photos", "") == (
        True,
        name not in PARTLY_NATIVE,
    )
