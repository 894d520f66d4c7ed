"""Each method at work on photographs that ship with scikit-image.

A part is a module with `run(folder, resources) -> Iterator[str]`, which draws its pictures in
`folder` and yields lines that say what it found.
"""
