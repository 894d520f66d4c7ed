"""Texture segmentation: learn each class's texture from labelled areas, then label any raster.

`learning.learn` makes a `model.TextureModel`, `segmentation.segment` writes its labels, and
`evaluation.evaluate` scores them. `segmenter.TextureSegmenter` is all three in one object.
"""
