"""Hooks torch for remote GPUs and CUDA graphs."""
