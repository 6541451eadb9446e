"""Recorded images and tensors, which hold a recipe in place of values, and computing them."""
