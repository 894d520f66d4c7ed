"""Temperature scaling (Guo and others 2017), which turns logits into probabilities."""

from typing import NamedTuple

import numpy as np


class Logits(NamedTuple):
    """Some examples' logits.

    Attributes:
        values: (n, k), in which −inf is no class.
        true: (n,) the logit of each example's true class.
        counts: How many classes each of `values` stands for.
    """

    values: np.ndarray
    true: np.ndarray
    counts: np.ndarray | int = 1

    def probabilities(self, temperature: float) -> np.ndarray:
        """The softmax of each example's true class."""
        top = self.values.max(axis=1).astype(np.float64)
        total = (self.counts * np.exp((self.values - top[:, None]) / temperature)).sum(axis=1)
        return np.exp((self.true - top) / temperature) / total

    def log_losses(self, temperature: float, label_noise: float = 0.0) -> np.ndarray:
        """With a share of `label_noise`, a wrong label cannot cost without bound."""
        classes = (self.counts * np.isfinite(self.values)).sum(axis=1)
        likelihood = (1 - label_noise) * self.probabilities(temperature) + label_noise / classes
        return -np.log(likelihood.clip(1e-300))

    def fit_temperature(
        self, candidates: np.ndarray, label_noise: float = 0.0, prior: float = 0.0
    ) -> float:
        """The likeliest of `candidates`. `prior` weighs a log-normal prior about their median."""
        losses = [self.log_losses(each, label_noise).sum() for each in candidates]
        penalties = prior * np.log(candidates / np.median(candidates)) ** 2
        return float(candidates[np.argmin(losses + penalties)])
