"""Failures that a user can mend. A message names the file or argument, the cause and the way out.

An error or a note of the library writes an argument as Python takes it, in backticks: `labels`,
`strict=True`, `resize="92x112"`. The command line shows these as its flags.
"""


class GpucompError(Exception):
    """The command line prints these in one or two lines, without a traceback."""


class InputError(GpucompError, ValueError):
    """A file, an array or an option cannot be used as given."""


class UnreadableError(InputError):
    """One item of a collection cannot be read. The others may still be usable."""


class DamagedError(UnreadableError):
    """A picture's file is cut short or garbled, or is no picture at all."""


class DeviceError(GpucompError, RuntimeError):
    """The device or the cluster that was asked for is missing or does not work."""
