"""Runs jobs, on several cores where that pays."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence

from gradfix._engine.job import Job
from gradfix._results import Result
from gradfix._source.signals import ENDING

_BYTES_WORTH_A_PROCESS = 40_000
_PR_SET_PDEATHSIG = 1
_inherited: Sequence[Job] = ()


def run_jobs(
    jobs: Sequence[Job], workers: int | None, on_progress: Callable[[int, int], None] | None
) -> list[Result]:
    """The results in the order of the jobs, however many workers there are."""
    results: dict[int, Result] = {}
    for index, result in _as_done(jobs, _worker_count(jobs, workers)):
        results[index] = result
        if on_progress is not None:
            on_progress(len(results), len(jobs))
    return [results[index] for index in range(len(jobs))]


def _worker_count(jobs: Sequence[Job], asked: int | None) -> int:
    # Workers inherit the files by forking, which is safe only on Linux and with one thread.
    if sys.platform != "linux" or threading.active_count() > 1:
        return 1
    worthwhile = sum(job.size for job in jobs) // _BYTES_WORTH_A_PROCESS
    return min(len(jobs), asked or min(len(os.sched_getaffinity(0)), worthwhile))


def _as_done(jobs: Sequence[Job], workers: int) -> Iterator[tuple[int, Result]]:
    if workers <= 1:
        yield from enumerate(job.run() for job in jobs)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, as_completed

    global _inherited
    _inherited = jobs
    largest_first = sorted(range(len(jobs)), key=lambda index: -jobs[index].size)
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (os.getpid(),))
    try:
        futures = {pool.submit(_run_inherited, index): index for index in largest_first}
        for future in as_completed(futures):
            yield futures[future], future.result()
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        _inherited = ()


def _start_worker(parent: int) -> None:
    import ctypes

    for number in (signal.SIGINT, *ENDING):
        signal.signal(number, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def _run_inherited(index: int) -> Result:
    return _inherited[index].run()
