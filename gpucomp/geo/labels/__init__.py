"""Ground truth: class files, masks and vectors, paired with the rasters that they label."""
