"""Type names shared across the package."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Matrix: TypeAlias = Any  # a dense array or a SciPy CSR array
TermName: TypeAlias = Any  # a column's name or position, a tuple of them, or a term object
