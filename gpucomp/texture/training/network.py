"""Training the small networks, with Adam on the host: a step is too small for a GPU to help."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gpucomp.backends.texture import NARROW, WIDE, Network
from gpucomp.backends.threads import blas_threads

_BATCH = 256
_RATE, _WARM_UP, _DECAY = 6e-3, 30, 0.3
_NOISE = 0.2  # Added to each input, in standard deviations.
_NOISE_ROWS = 4096


def train(
    inputs: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    outputs: int,
    steps: int,
    rng: np.random.Generator,
) -> Network:
    """Minimise the cross-entropy of a softmax, drawing examples in proportion to `weights`.

    The inputs are standardised for training, and that is then folded into the first layer.
    """
    batches = rng.choice(len(inputs), (steps, _BATCH), p=weights / weights.sum())
    drawn = inputs[batches[:64].ravel()]
    mean, spread = drawn.mean(axis=0), drawn.std(axis=0) + np.float32(1e-3)
    noise = _NOISE * rng.standard_normal((_NOISE_ROWS + _BATCH, len(mean)), np.float32)
    noise -= mean / spread

    sizes = list(pairwise([len(mean), WIDE, NARROW, outputs]))
    shapes = [shape for size in sizes for shape in (size, size[1:])]
    values, gradients, momentum, second_moment = np.zeros(
        (4, sum(map(np.prod, shapes))), np.float32
    )
    network, gradient = _views(values, shapes), _views(gradients, shapes)
    for matrix in network[::2]:
        matrix[...] = rng.normal(0, len(matrix) ** -0.5, matrix.shape)

    with blas_threads(1):
        for step, row in enumerate(rng.integers(_NOISE_ROWS, size=steps)):
            batch = batches[step]
            seen = inputs[batch] / spread + noise[row : row + _BATCH]
            _backpropagate(network, seen, targets[batch], gradient)
            momentum += 0.1 * (gradients - momentum)
            second_moment += 0.01 * (gradients * gradients - second_moment)
            rate = _RATE * min((step + 1) / _WARM_UP, 1 - step / steps)
            typical = np.sqrt(second_moment / (1 - 0.99 ** (step + 1))) + 1e-8
            values -= rate * (momentum / typical + _DECAY * values)
    first = network.first / spread[:, None]
    bias = network.first_bias - mean / spread @ network.first
    return Network(first, bias, *(part.copy() for part in network[2:]))


def _views(flat: np.ndarray, shapes: Sequence[tuple[int, ...]]) -> Network:
    parts = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    return Network(*(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)))


def _backpropagate(
    network: Network, inputs: np.ndarray, targets: np.ndarray, gradient: Network
) -> None:
    wide = np.maximum(inputs @ network.first + network.first_bias, 0)
    narrow = np.maximum(wide @ network.second + network.second_bias, 0)
    outputs = network.last.T @ narrow.T + network.last_bias[:, None]
    # The floor keeps out subnormal numbers, which are slow.
    errors = np.exp(np.maximum(outputs - outputs.max(axis=0), -30))
    errors /= errors.sum(axis=0)
    errors[targets, np.arange(len(targets))] -= 1
    errors = errors.T / len(targets)
    for layer, below in (4, narrow), (2, wide), (0, inputs):
        np.matmul(below.T, errors, out=gradient[layer])
        errors.sum(axis=0, out=gradient[layer + 1])
        if layer:
            errors = errors @ network[layer].T * (below > 0)
