"""Texture segmentation. `segmenter.TextureSegmenter` joins `training` and `inference`."""
