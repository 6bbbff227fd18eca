"""Iterative methods for a positive definite matrix that is known only by its products."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal

from .._typing import Array

_MAX_STEPS = 250
Product = Callable[[Array], Array]


def conjugate_gradient(
    apply: Product, precondition: Product, target: Array, tolerance: float
) -> tuple[Array, Array, int]:
    """Solve `apply(x) = target` from zero; return x, the residual and the number of products.

    It takes at least one step, so that a run of warm starts converges whatever the tolerance.
    SciPy's `cg` stops on the residual's plain norm, which depends on the coefficients' units.
    """
    solution, residual = np.zeros(target.shape), target.copy()
    direction = precondition(residual)
    energy = np.vdot(residual, direction)
    for step in range(_MAX_STEPS):
        if energy <= tolerance * bool(step):
            return solution, residual, step
        image = apply(direction)
        curvature = np.vdot(direction, image)
        if curvature <= 0:
            break
        solution += energy / curvature * direction
        residual -= energy / curvature * image
        preconditioned = precondition(residual)
        energy, last = np.vdot(residual, preconditioned), energy
        direction = preconditioned + energy / last * direction
    return solution, residual, _MAX_STEPS


def lanczos(apply: Product, start: Array, tolerance: float) -> tuple[Array, Callable[..., Array]]:
    """Return the matrix's Ritz values, and what multiplies `start` by a function of the matrix.

    The process runs until it could solve for `start` with this relative residual.
    """
    norm = np.linalg.norm(start)
    basis, diagonal = [start / norm], []
    beside: list[Any] = []
    while True:
        image = apply(basis[-1]) - (beside[-1] * basis[-2] if beside else 0)
        diagonal.append(np.vdot(image, basis[-1]))
        image -= diagonal[-1] * basis[-1]
        values, vectors = eigh_tridiagonal(diagonal, beside)
        beside.append(np.linalg.norm(image))
        residual = beside[-1] * abs(vectors[-1] / values @ vectors[0])
        if residual <= tolerance or len(basis) == _MAX_STEPS:
            break
        basis.append(image / beside[-1])

    def multiply(function_values: Array) -> Array:
        weights = norm * vectors @ (function_values * vectors[0])
        return np.tensordot(weights, basis, 1)

    return values, multiply
