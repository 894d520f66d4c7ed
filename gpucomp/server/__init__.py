"""A page for searching a gallery, reviewing its duplicates and checking its labels."""

from gpucomp.server.listening import Server
from gpucomp.server.workspace import Workspace

__all__ = ["Server", "Workspace"]
