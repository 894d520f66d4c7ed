"""Finding the copies in an archive, and moving those that are safe to remove."""

from gpucomp.similarity.copies.finding import duplicates
from gpucomp.similarity.copies.moving.aside import Moves, moved, restore
from gpucomp.similarity.copies.moving.mover import move
from gpucomp.similarity.copies.plans import apply_plan
from gpucomp.similarity.copies.results import Duplicates, Member

__all__ = ["Duplicates", "Member", "Moves", "apply_plan", "duplicates", "move", "moved", "restore"]
