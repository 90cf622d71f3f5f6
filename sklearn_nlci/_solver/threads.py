"""The state of the process during numerical work."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import numpy as np
from threadpoolctl import ThreadpoolController

# NumPy copies strided loops that are shorter than its buffer, which here costs more than it saves.
BUFFER_SIZE = 512


class _SingleBlasThread:
    """The limit is global, so the first Python thread to come sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._limit, self._n_users = Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_users:
                # The controller's own `limit` takes a tenth of the time of a small fit.
                for library in _prepare_process().lib_controllers:
                    if (n_threads := library.num_threads) not in (1, None):
                        library.set_num_threads(1)
                        self._limit.callback(library.set_num_threads, n_threads)
            self._n_users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_users -= 1
            if not self._n_users:
                self._limit.close()


_single_blas_thread = _SingleBlasThread()


@contextmanager
def numerical_work() -> Iterator[None]:
    """One BLAS thread, and no floating-point warnings.

    Threads slow matrices this small, and would let ``n_jobs`` change the rounding. Trial
    steps overflow as a matter of course, and results are checked where they are returned.
    """
    with _single_blas_thread, np.errstate(all="ignore"):
        np.setbufsize(BUFFER_SIZE)  # leaving errstate restores it
        yield


@cache
def _prepare_process() -> ThreadpoolController:
    # glibc hands freed blocks back to the kernel unless it has seen a larger one freed,
    # and faulting the work arrays in again at every step costs a third of the time.
    np.empty(4_000_000)
    return ThreadpoolController().select(user_api="blas")
