"""Keeps BLAS to one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy  # noqa: F401  The controller finds only libraries that are loaded.
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    """Cache-sized products gain little from threads, and on a busy machine each waits long for the others."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
