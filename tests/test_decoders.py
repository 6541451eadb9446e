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
        assert loader["native_share"] + loader["partly_native_share"] > 0, loader
        # These files are small, so a decoder may be measured to lose, and be given back to its library.
        reasons = [it["reason"] for it in loader["left_to_python"] if "faster" not in it["reason"]]
        assert not [reason for reason in reasons if reason.startswith("decoding")], loader


def test_every_kind_of_file(images):
    check(images, ["opencv", "pillow", "torchvision"])


@pytest.mark.services
def test_every_kind_of_file_in_torchcodec(images):
    scenarios = "torchcodec_plain torchcodec_rare"
    check(images, ["torchcodec"], python=ROOT / "build/others/bin/python", TEST_SCENARIOS=scenarios)


@pytest.mark.full
def test_many_more_damaged_files(images):
    check(images, [], python=ROOT / "build/others/bin/python", TEST_SEED=1, TEST_SCALE=20)
