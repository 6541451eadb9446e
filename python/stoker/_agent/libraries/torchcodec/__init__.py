"""torchcodec's operators and pure calls."""
