"""Run independent pieces of work through joblib."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


@cache
def _prepare_process() -> ThreadpoolController:
    # glibc hands freed blocks back to the kernel unless it has seen a larger one freed,
    # and faulting the work arrays in again at every step costs a third of the time.
    np.empty(4_000_000)
    return ThreadpoolController()


@contextmanager
def numerical_work() -> Iterator[None]:
    """One BLAS thread, and no floating-point warnings.

    Threads slow matrices this small, and would let ``n_jobs`` change the rounding. Trial
    steps overflow as a matter of course, and results are checked where they are returned.
    """
    with _prepare_process().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


@dataclass(frozen=True)
class Workers:
    """How to run tasks. Callers cut the work without looking at this."""

    n_jobs: int | None = None
    verbose: bool = False

    def for_work(self, work: float) -> "Workers":
        """No workers of our own for a job that is quicker than starting them."""
        return self if work > 1e9 else Workers(None, self.verbose)

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str
    ) -> list[Result]:
        if len(tasks) == 1 and not self.verbose:
            return [_run(function, tasks[0])]
        calls = (delayed(_run)(function, task) for task in tasks)
        n_jobs = self.n_jobs if len(tasks) > 1 else 1
        with numerical_work():
            if not self.verbose:
                return list(Parallel(n_jobs=n_jobs)(calls))
            from tqdm.auto import tqdm  # slow to import

            with tqdm(total=len(tasks), desc=label) as bar:
                return list(_ParallelWithBar(bar, n_jobs)(calls))


SERIAL = Workers(n_jobs=1)


def _run(function: Callable[[Task], Result], task: Task) -> Result:
    with numerical_work():
        return function(task)


class _ParallelWithBar(Parallel):
    """Unlike ``return_as="generator"``, this reports progress on every backend."""

    def __init__(self, bar: Any, n_jobs: int | None) -> None:
        super().__init__(n_jobs=n_jobs)
        self.bar = bar

    def print_progress(self) -> None:
        self.bar.update(self.n_completed_tasks - self.bar.n)
