"""Compares native results with stock's: each operator once, and some of each loader's real samples."""
