"""NiBabel's pure calls."""
