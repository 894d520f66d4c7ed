"""Running a model over whole rasters, to write their labels or to score them."""
