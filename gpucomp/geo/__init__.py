"""Rasters of any size, and the masks and vectors that label them."""
