"""Finished maps: label rasters, and their polygons."""
