"""NumPy's operators and pure calls."""
