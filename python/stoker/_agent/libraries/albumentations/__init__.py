"""Albumentations. It draws its parameters and moves its boxes itself, and only the steps on pixels are recorded."""
