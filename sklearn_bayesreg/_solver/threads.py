"""Keeps BLAS to one thread: its pools spin between small calls, and slow all the work around."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds
#: How many threads the user allows, while BLAS is kept to one.
_allowed: ContextVar[int | None] = ContextVar("allowed", default=None)


@contextmanager
def blas_threads(useful: bool = False) -> Iterator[None]:
    """Threads are `useful` where nearly all the work is products with one large dense matrix."""
    if useful:
        yield
        return
    with _controller().limit(limits=1, user_api="blas") as limit:
        token = _allowed.set(limit.get_original_num_threads()["blas"])
        try:
            yield
        finally:
            _allowed.reset(token)


def factoring_threads(width: int) -> AbstractContextManager[Any]:
    """Give the threads back for a dense factorisation that is wide enough to gain from them."""
    if width < 500 or (allowed := _allowed.get()) is None:
        return nullcontext()
    return _controller().limit(limits=allowed, user_api="blas")
