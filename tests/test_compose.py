"""The shortcuts through torchvision's `Compose` give stock's results."""

from test_same_results import compare


def test_compose(images):
    compare("compose", images)
