"""Linear algebra on the lower triangles L of many small matrices L' L, such as one for each level.

The last axis runs over them, so that the innermost loops are long and use vector instructions. An
array may have room for more than the ``count`` that are used.
"""

from math import sqrt

import numpy as np

from shrinkage.compiling import kernel
from shrinkage.sampling.collapsed.linear import clear


@kernel
def add_scaled(amount: float, vector: np.ndarray, out: np.ndarray) -> None:
    """Add a multiple of a vector, over the length of ``out``."""
    for k in range(len(out)):
        out[k] += amount * vector[k]


@kernel
def add_product(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """Add two vectors' product, entry by entry, over the length of ``out``."""
    for k in range(len(out)):
        out[k] += first[k] * second[k]


@kernel
def fill(vector: np.ndarray, value: float) -> None:
    """Set every entry."""
    for k in range(len(vector)):
        vector[k] = value


@kernel
def rotate_in_each(factors: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Add ``row' row`` to each L' L by Givens rotations. The diagonals must be positive.

    The rows are used up, and so is one more entry after each.
    """
    cosine = rows[len(factors)]
    for j in range(len(factors) - 1, -1, -1):
        pivot = factors[j, j]
        sine = rows[j]
        for k in range(count):
            length = sqrt(pivot[k] * pivot[k] + sine[k] * sine[k])
            scale = 1 / length
            cosine[k] = pivot[k] * scale
            sine[k] *= scale
            pivot[k] = length
        for i in range(j):
            own = factors[j, i]
            rest = rows[i]
            for k in range(count):
                turned = cosine[k] * own[k] + sine[k] * rest[k]
                rest[k] = cosine[k] * rest[k] - sine[k] * own[k]
                own[k] = turned


@kernel
def invert_each(factors: np.ndarray, out: np.ndarray, count: int) -> None:
    """Set the lower triangle of ``out`` to L^-1, by forward substitution."""
    for j in range(len(factors) - 1, -1, -1):
        pivot = factors[j, j]
        diagonal = out[j, j]
        for k in range(count):
            diagonal[k] = 1 / pivot[k]
        for i in range(j + 1, len(factors)):
            entry = clear(out[i, j, :count])
            for m in range(j, i):
                add_product(factors[i, m], out[m, j], entry)
            diagonal = out[i, i]
            for k in range(count):
                entry[k] *= -diagonal[k]
