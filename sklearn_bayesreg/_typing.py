"""Type names shared across the package."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Matrix: TypeAlias = Any  # a dense array or a SciPy CSR array
Term: TypeAlias = str | int | tuple[str | int, ...]
