"""decord's pure calls."""
