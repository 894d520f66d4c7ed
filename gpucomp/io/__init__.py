"""Reading and writing: images, collections, labels, rasters, tables and saved models."""
