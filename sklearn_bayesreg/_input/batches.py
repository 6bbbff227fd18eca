"""Rows in batches, so that temporaries stay small."""


def batches(n_rows: int, size: int) -> list[slice]:
    """Like scikit-learn's `gen_batches`, whose checks take longer than a small table's work."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
