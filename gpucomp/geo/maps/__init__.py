"""Finished maps: writing label rasters, and their polygons, areas and sample points."""
