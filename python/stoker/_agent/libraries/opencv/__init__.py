"""OpenCV's operators."""
