"""NEON gives the bits that portable code does."""

import re

import arm
import pytest


@pytest.mark.full
def test_the_kernels_on_arm():
    result = arm.cargo("test", "-p", "stoker-kernels", "--test", "levels")
    assert re.search(r"test result: ok\. [1-9]", result.stdout)
