"""A page for searching a gallery, reviewing its duplicates and labelling it."""

from gpucomp.server.listening import Server
from gpucomp.server.workspace import Workspace

__all__ = ["Server", "Workspace"]
