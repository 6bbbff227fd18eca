"""Preconditioned conjugate gradients, stopped on the error's energy."""

from collections.abc import Callable

import numpy as np

from .._typing import Array


def conjugate_gradient(
    apply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    target: Array,
    tolerance: float,
    max_steps: int = 250,
) -> tuple[Array, Array, int]:
    """Solve `apply(x) = target` from zero; return x, the residual and the number of steps.

    SciPy's `cg` stops on the residual's plain norm, which depends on the coefficients' units.
    """
    solution, residual = np.zeros(target.shape), target.copy()
    direction = precondition(residual)
    energy = np.vdot(residual, direction)
    for step in range(max_steps):
        if energy <= tolerance:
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
    return solution, residual, max_steps
