"""Run independent pieces of work through joblib."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from joblib import Parallel, delayed

from .threads import numerical_work

# Multiply-adds that take as long as starting workers does.
START_UP_WORK = 1e9


@dataclass(frozen=True)
class Workers:
    """How to run tasks. Callers cut the work without looking at this."""

    n_jobs: int | None = None
    verbose: bool = False
    prefer: str | None = None  # joblib's hint, which a backend that the user chose overrides

    def for_work(self, work: float) -> Workers:
        """No workers of our own for a job that is quicker than starting them."""
        return self if work > START_UP_WORK or self.n_jobs is None else replace(self, n_jobs=1)

    def for_large_arrays(self) -> Workers:
        """Threads, for tasks that spend their time in BLAS: they start at once and copy nothing."""
        return replace(self, prefer="threads")

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str
    ) -> list[Result]:
        if len(tasks) == 1 and not self.verbose:
            return [_run(function, tasks[0])]
        calls = (delayed(_run)(function, task) for task in tasks)
        n_jobs = self.n_jobs if len(tasks) > 1 else 1
        with numerical_work():
            if not self.verbose:
                return list(Parallel(n_jobs=n_jobs, prefer=self.prefer)(calls))
            from tqdm.auto import tqdm  # slow to import

            with tqdm(total=len(tasks), desc=label) as bar:
                return list(_ParallelWithBar(bar, n_jobs, self.prefer)(calls))


SERIAL = Workers(n_jobs=1)


def _run[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    with numerical_work():
        return function(task)


class _ParallelWithBar(Parallel):
    """Unlike ``return_as="generator"``, this reports progress on every backend."""

    def __init__(self, bar: Any, n_jobs: int | None, prefer: str | None) -> None:
        super().__init__(n_jobs=n_jobs, prefer=prefer)
        self.bar = bar

    def print_progress(self) -> None:
        self.bar.update(self.n_completed_tasks - self.bar.n)
