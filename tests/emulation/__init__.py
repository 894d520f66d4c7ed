"""A CUDA device on the CPU: the unchanged kernels on fibres, behind a strict stand-in for CuPy.

It checks arithmetic, barriers, launch shapes, argument types and tiling. It shows nothing about
speed, tensor cores or races between blocks.
"""
