"""torchvision's operators."""

# Pillow's declarations, which these build on, are loaded as this is imported.
import PIL.Image  # noqa: F401
