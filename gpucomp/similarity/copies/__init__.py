"""Finding the copies in an archive, and moving those that are safe to remove."""

from gpucomp.similarity.copies.finding import duplicates
from gpucomp.similarity.copies.moving import Moves, move, moved, restore
from gpucomp.similarity.copies.results import Duplicates, Member

__all__ = ["Duplicates", "Member", "Moves", "duplicates", "move", "moved", "restore"]
