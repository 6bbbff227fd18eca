"""Changes of basis for a key and its correlated slopes, the same in every level."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix

#: For each key with correlated slopes, its coefficients' positions and the new basis.
Mixing = Sequence[tuple[Array, Array]]


def mixed(mixing: Mixing, matrix: Matrix) -> Matrix:
    """The matrix has a row for each coefficient."""
    for members, axes in mixing:
        if sparse.issparse(matrix):
            levels = sparse.eye_array(len(members) // len(axes))
            change = sparse.kron(axes - np.eye(len(axes)), levels, "coo")
            entries = change.data, (members[change.row], members[change.col])
            matrix = matrix + sparse.csr_array(entries, (matrix.shape[0],) * 2) @ matrix
        else:
            matrix = matrix.copy()
            matrix[members] = (axes @ matrix[members].reshape(len(axes), -1)).reshape(
                len(members), -1
            )
    return matrix
