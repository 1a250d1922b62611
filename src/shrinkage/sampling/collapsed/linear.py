"""Linear algebra on the upper triangle R of a symmetric matrix R' R.

Only this file calls BLAS and LAPACK. Each call takes its dimensions from its arrays, and checks
that they agree. OpenBLAS takes one lock for all threads in each routine. For small matrices,
waiting for it costs more than the arithmetic, so they get plain loops. An unsigned
index spares those the test for a negative one.
"""

from math import sqrt

import numpy as np

from shrinkage.compiling import kernel
from shrinkage.sampling.collapsed.native import fortran

SMALL = 16
STRETCH = 256  # entries of each of a few columns, which then stay in the fastest cache
# Fortran reads a C-ordered array as its transpose, so its lower triangle is our upper one.
LOWER, PLAIN, TRANSPOSED, LEFT = b"LNTL"

_copy = fortran("blas", "dcopy", flags=0)
_gemv = fortran("blas", "dgemv", flags=1)
_ger = fortran("blas", "dger", flags=0)
_syrk = fortran("blas", "dsyrk", flags=2)
_trmm = fortran("blas", "dtrmm", flags=4)
_potrf = fortran("lapack", "dpotrf", flags=1)
_trtri = fortran("lapack", "dtrtri", flags=2)
_lauum = fortran("lapack", "dlauum", flags=1)


@kernel
def _require(fits: bool) -> None:
    if not fits:
        raise IndexError("The sampler's arrays differ in size. This is a bug; please report it.")


@kernel
def _side(square: np.ndarray) -> int:
    _require(square.shape[0] == square.shape[1] > 0)
    return len(square)


# Vectors


@kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy a contiguous array of floats."""
    _require(source.size == target.size)
    _copy(source.size, source, 1, target, 1)


@kernel
def clear(vector: np.ndarray) -> np.ndarray:
    """Set a vector to zero, and give it back."""
    for i in range(len(vector)):
        vector[i] = 0.0
    return vector


@kernel
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Give an inner product, over the length of the first."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def same(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two vectors are equal, over the length of the first."""
    for i in range(len(first)):  # noqa: SIM110 (numba has no generators)
        if first[i] != second[i]:
            return False
    return True


# Products. Each column of X is a row of its array, which may have more of both than are used.


@kernel
def add_columns(columns: np.ndarray, amounts: np.ndarray, sign: float, out: np.ndarray) -> None:
    """Add ``sign`` X amounts to ``out``."""
    count, length = columns.shape
    _require(len(amounts) <= count and len(out) <= length)
    _gemv(PLAIN, len(out), len(amounts), sign, columns, max(length, 1), amounts, 1, 1.0, out, 1)


@kernel
def column_products(columns: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """Set ``out`` to X' vector."""
    count, length = columns.shape
    _require(len(out) <= count and 0 < len(vector) <= length)
    _gemv(TRANSPOSED, len(vector), len(out), 1.0, columns, length, vector, 1, 0.0, out, 1)


@kernel
def add_inner_products(out: np.ndarray, columns: np.ndarray, used: int) -> None:
    """Add X' X to ``out``, for the first ``used`` entries of each column."""
    side = _side(out)
    count, length = columns.shape
    _require(side <= count and 0 <= used <= length and length > 0)
    if side > SMALL:
        _syrk(LOWER, TRANSPOSED, side, used, 1.0, columns, length, 1.0, out, side)
        return
    for low in range(0, used, STRETCH):
        high = min(low + STRETCH, used)
        for j in range(side):
            for k in range(j, side):
                total = 0.0
                for i in range(low, high):
                    total += columns[j, np.uint64(i)] * columns[k, np.uint64(i)]
                out[j, k] += total


@kernel
def set_gram(out: np.ndarray, columns: np.ndarray, used: int) -> None:
    """Set both triangles of ``out`` to X' X, for the first ``used`` entries of each column."""
    for j in range(len(out)):
        clear(out[j])
    add_inner_products(out, columns, used)
    mirror(out)


@kernel
def add_outer_products(out: np.ndarray, columns: np.ndarray, sign: float) -> None:
    """Add ``sign`` X X' to ``out``."""
    side = _side(out)
    _require(columns.shape[1] == side)
    _syrk(LOWER, PLAIN, side, len(columns), sign, columns, side, 1.0, out, side)


@kernel
def add_rank_one(out: np.ndarray, weight: float, vector: np.ndarray, low: int, high: int) -> None:
    """Add ``weight`` v v' to both triangles, in the rows and columns from ``low`` to ``high``."""
    side = _side(out)
    _require(0 <= low <= high <= side and low < side == len(vector))
    part = vector[low:]
    _ger(high - low, high - low, weight, part, 1, part, 1, out[low, low:], side)


@kernel
def multiply_forward(factor: np.ndarray, columns: np.ndarray) -> None:
    """Replace X by R' X."""
    side = _side(factor)
    _require(columns.shape[1] == side)
    _trmm(LEFT, LOWER, PLAIN, PLAIN, side, len(columns), 1.0, factor, side, columns, side)


# Factors


@kernel
def cholesky(matrix: np.ndarray) -> bool:
    """Factorise in place; False if the matrix is not positive definite."""
    side = _side(matrix)
    if side > SMALL:
        return _potrf(LOWER, side, matrix, side) == 0
    for j in range(side):
        row = matrix[j]
        for i in range(j):
            above = matrix[i]
            amount = above[j]
            for k in range(j, side):
                row[np.uint64(k)] -= amount * above[np.uint64(k)]
        if not row[j] > 0:
            return False
        scale = 1 / sqrt(row[j])
        for k in range(j, side):
            row[np.uint64(k)] *= scale
    return True


@kernel
def rotate_in(factor: np.ndarray, row: np.ndarray, solved: np.ndarray, y: float) -> None:
    """Add ``row' row`` to R' R by Givens rotations, which square nothing. The row is used up.

    Unless it is empty, ``solved`` is R'^-1 X' y, and is kept so for this row's response ``y``.
    """
    for j in range(len(row)):
        if not row[j]:
            continue
        length = sqrt(factor[j, j] * factor[j, j] + row[j] * row[j])
        cosine = factor[j, j] / length
        sine = row[j] / length
        own = factor[j, j:]
        rest = row[j:]
        for k in range(len(rest)):
            own[k], rest[k] = cosine * own[k] + sine * rest[k], cosine * rest[k] - sine * own[k]
        if len(solved):
            solved[j], y = cosine * solved[j] + sine * y, cosine * y - sine * solved[j]


@kernel
def solve_forward(factor: np.ndarray, x: np.ndarray) -> None:
    """Replace x by R'^-1 x."""
    for j in range(len(x)):
        solved = x[j] / factor[j, j]
        x[j] = solved
        row = factor[j, j + 1 :]
        rest = x[j + 1 :]
        for k in range(len(rest)):
            rest[k] -= solved * row[k]


@kernel
def solve_back(factor: np.ndarray, x: np.ndarray) -> None:
    """Replace x by R^-1 x."""
    for j in range(len(x) - 1, -1, -1):
        row = factor[j, j + 1 :]
        rest = x[j + 1 :]
        total = x[j]
        for k in range(len(rest)):
            total -= row[k] * rest[k]
        x[j] = total / factor[j, j]


@kernel
def invert_triangle(factor: np.ndarray) -> None:
    """Replace R by R^-1."""
    side = _side(factor)
    _trtri(LOWER, PLAIN, side, factor, side)


@kernel
def square_triangle(factor: np.ndarray) -> None:
    """Replace R by the whole of R R'."""
    side = _side(factor)
    _lauum(LOWER, side, factor, side)
    mirror(factor)


@kernel
def mirror(matrix: np.ndarray) -> None:
    """Copy the upper triangle to the lower."""
    for j in range(len(matrix)):
        for k in range(j):
            matrix[j, k] = matrix[k, j]
