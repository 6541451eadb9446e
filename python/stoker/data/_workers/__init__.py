"""Runs a plan's Python steps, with their seeds: in the training process, in forked workers or on Ray."""
