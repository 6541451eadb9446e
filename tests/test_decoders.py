"""Each library's decoders give the same results under `stoker run`, and plain files do reach the native ones."""

import pytest
from support import PYTHON, ROOT
from test_same_results import compare


def check(images, libraries, python=PYTHON, **settings):
    loaders = {
        loader["dataset"]: loader for loader in compare("file_kinds", images, python=python, **settings)["loaders"]
    }
    for library in libraries:
        loader = loaders[f"{library}_plain"]
        assert loader["native_share"] + loader["partly_native_share"] == pytest.approx(1), loader
        assert not [it for it in loader["left_to_python"] if it["reason"].startswith("decoding")], loader


def test_every_kind_of_file(images):
    check(images, ["opencv", "pillow", "torchvision"])


@pytest.mark.services
def test_every_kind_of_file_in_torchcodec(images):
    check(images, ["torchcodec"], python=ROOT / "build/others/bin/python")


@pytest.mark.full
def test_many_more_damaged_files(images):
    check(images, [], python=ROOT / "build/others/bin/python", TEST_SEED=1, TEST_SCALE=20)
