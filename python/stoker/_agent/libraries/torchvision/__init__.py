"""torchvision's operators."""
