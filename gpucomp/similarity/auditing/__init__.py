"""`gpucomp audit`: all that is wrong with a data set, and a split of it that does not leak."""
