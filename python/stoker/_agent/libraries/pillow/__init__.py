"""Pillow's operators."""
