"""Reading rasters of any size. `labels` reads what is known of them, and `maps` writes results."""
