"""Failures that a page can explain, each with its HTTP status."""

from gpucomp.errors import GpucompError


class Refusal(GpucompError):
    status = 400


class Missing(Refusal):
    """An id names nothing now."""

    status = 404


class Conflict(Refusal):
    """What the tab showed is out of date, so that its change may not be what the user meant."""

    status = 409


class TooLarge(Refusal):
    status = 413


class NotReady(Refusal):
    """The job that the request needs has not finished."""

    status = 503


def in_words(error: BaseException) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: " * bool(error.filename) + str(error.strerror or error)
    if isinstance(error, MemoryError):
        return "out of memory; start the server with a lower `memory`"
    if isinstance(error, GpucompError):
        return str(error)
    return f"unexpected {type(error).__name__}; the terminal has the details"
