"""Reading and writing: images, collections, labels, tables and saved models."""
