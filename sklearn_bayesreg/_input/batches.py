"""Rows in batches, so that temporaries stay small."""

#: The temporaries of this many values stay in the processor's cache.
IN_CACHE = 2**15


def batches(n_rows: int, size: int) -> list[slice]:
    """Like scikit-learn's `gen_batches`, whose checks take longer than a small table's work."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
