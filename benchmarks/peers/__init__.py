"""Each module has one peer's pipelines, written as its documentation advises for speed on a CPU."""
