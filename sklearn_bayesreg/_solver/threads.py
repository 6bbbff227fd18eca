"""Keeps BLAS to one thread: its pools spin between small calls, and slow all the work around."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def blas_threads(useful: bool = False) -> AbstractContextManager[Any]:
    """Threads are `useful` where nearly all the work is products with one large dense matrix."""
    return nullcontext() if useful else _controller().limit(limits=1, user_api="blas")
