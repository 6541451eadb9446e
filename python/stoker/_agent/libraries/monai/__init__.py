"""MONAI's pure calls."""
