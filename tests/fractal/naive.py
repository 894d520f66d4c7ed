"""The definitions, written out slowly in float64."""

import numpy as np


def ranges_of(image, block):
    height, width = image.shape
    return np.array(
        [
            image[top : top + block, left : left + block]
            for top in range(0, height - block + 1, block)
            for left in range(0, width - block + 1, block)
        ],
        float,
    )


def domains_of(image, block, step):
    (height, width), side = image.shape, 2 * block
    windows = [
        image[top : top + side, left : left + side]
        for top in range(0, height - side + 1, step)
        for left in range(0, width - side + 1, step)
    ]
    return np.array(windows, float).reshape(-1, block, 2, block, 2).mean(axis=(2, 4))


def errors(domains, ranges):
    """Er of each domain on each range, from the residuals themselves."""
    targets = ranges.reshape(len(ranges), -1).astype(float)
    targets -= targets.mean(axis=1, keepdims=True)
    least = np.full((len(domains), len(ranges)), np.inf)
    for row, domain in zip(least, domains, strict=True):
        for mirrored in (domain, domain[::-1]):
            for turns in range(4):
                source = np.rot90(mirrored, turns).ravel().astype(float)
                source -= source.mean()
                contrast = np.clip(targets @ source / (source @ source or 1), -0.99, 0.99)
                residuals = targets - contrast[:, None] * source
                np.minimum(row, np.sqrt((residuals**2).mean(axis=1)), out=row)
    return least


def error_matrix(image, block=8, step=4):
    return errors(domains_of(image, block, step), ranges_of(image, block))
