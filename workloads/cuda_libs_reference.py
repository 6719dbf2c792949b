"""Small problems that each take one call into a CUDA library, with their expected results in float64."""

from typing import Any, NamedTuple, Tuple

import numpy as np

from reference import Array, normal

# Frameworks dispatch small matrices to their own kernels, or factor them with cuBLAS instead of cuSOLVER.
SIZE = 256
COLUMNS = 64


class Problem(NamedTuple):
    inputs: Tuple[Array, ...]
    expected: Array


def product(random: Any) -> Problem:
    left, right = normal(random, SIZE, SIZE), normal(random, SIZE, COLUMNS)
    return Problem((left, right), left.astype(np.float64) @ right)


def complex_product(random: Any) -> Problem:
    left, right = (normal(random, SIZE, 2 * columns).view(np.complex64) for columns in (SIZE, COLUMNS))
    return Problem((left, right), left.astype(np.complex128) @ right)


def convolution(random: Any) -> Problem:
    """Draw NCHW images and OIHW filters, unpadded. Filters of 1 x 1 would be a matrix product."""
    images, filters = normal(random, 4, 8, 18, 18), normal(random, 16, 8, 3, 3)
    expected = sum(
        np.einsum("nchw,oc->nohw", images[..., y : y + 16, x : x + 16], filters[..., y, x].astype(np.float64))
        for y, x in np.ndindex(3, 3)
    )
    return Problem((images, filters), expected)


def real_fft(random: Any) -> Problem:
    signals = normal(random, 4, 1000)
    return Problem((signals,), np.fft.rfft(signals.astype(np.float64)))


def sparse_product(random: Any) -> Problem:
    """Draw a CSR matrix's values, columns and row starts, and then the dense factor."""
    sparse = normal(random, SIZE, SIZE) * (random.rand(SIZE, SIZE) < 0.05)
    dense = normal(random, SIZE, COLUMNS)
    rows, columns = sparse.nonzero()
    row_starts = np.searchsorted(rows, np.arange(SIZE + 1))
    inputs = (sparse[rows, columns], columns.astype(np.int32), row_starts.astype(np.int32), dense)
    return Problem(inputs, sparse.astype(np.float64) @ dense)


def tridiagonal_solution(random: Any) -> Problem:
    """Draw the upper, main and lower diagonals as rows, and then the right-hand sides."""
    upper, main, lower = (random.uniform(minimum, minimum + 1, SIZE).astype(np.float32) for minimum in (0, 3, -1))
    upper[-1] = lower[0] = 0
    matrix = np.diag(upper[:-1], 1) + np.diag(main) + np.diag(lower[1:], -1)
    right_hand_sides = normal(random, SIZE, COLUMNS)
    return Problem(
        (np.stack([upper, main, lower]), right_hand_sides), np.linalg.solve(matrix.astype(np.float64), right_hand_sides)
    )


def inverse(random: Any) -> Problem:
    """Draw a matrix with a condition number under 5, and shuffle its rows so that the solver pivots."""
    matrix = random.permutation(normal(random, SIZE, SIZE, deviation=SIZE**-0.5) + 3 * np.eye(SIZE, dtype=np.float32))
    return Problem((matrix,), np.linalg.inv(matrix.astype(np.float64)))


def cholesky_factor(random: Any) -> Problem:
    noise = normal(random, SIZE, SIZE, deviation=SIZE**-0.5)
    matrix = noise + noise.T + 4 * np.eye(SIZE, dtype=np.float32)
    return Problem((matrix,), np.linalg.cholesky(matrix.astype(np.float64)))


def wave(random: Any) -> Problem:
    """Draw inputs of sin(x) * x + x, whose kernel is compiled at run time and needs the compiler's math library."""
    values = normal(random, SIZE, COLUMNS)
    return Problem((values,), np.sin(values.astype(np.float64)) * values + values)
