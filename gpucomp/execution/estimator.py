"""The base of every scikit-learn estimator here."""

import copy
from typing import Self

from sklearn.base import BaseEstimator

from gpucomp.execution import Resources


class Estimator(BaseEstimator):
    """Its subclasses take the fields of `Resources` as parameters."""

    def __sklearn_clone__(self) -> Self:
        """A Dask client cannot be copied, so clones share it."""
        unbound = copy.copy(self).set_params(client=None)
        return BaseEstimator.__sklearn_clone__(unbound).set_params(client=self.client)

    def _resources(self) -> Resources:
        return Resources(self.device, self.threads, self.memory, self.client)
