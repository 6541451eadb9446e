"""h5py's pure calls."""
