"""A pool of local worker processes that all call one function.

On Linux the workers are forked, so that they start at once and share the function's data.
Elsewhere, or if the program has chosen another start method, loky spawns them. Neither way runs the
user's script again, so it needs no `if __name__ == "__main__"` guard.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from onmt_modular.errors import ModularError

Result = TypeVar("Result")
Submit = Callable[[Any], Future[Result]]

_worker_function: Callable[[Any], Any]  # set in each worker


@contextmanager
def local_pool(
    function: Callable[[Any], Result], workers: int, *, may_spawn: bool = True
) -> Iterator[Submit[Result]]:
    """Yield a function that submits one argument for `function`, and returns its future.

    Without `may_spawn`, threads take the place of spawned processes. That suits work that is too
    short to repay their start, or that reads a pipe, which a spawned process does not inherit.
    """
    pool: AbstractContextManager[Submit[Result]]
    # A daemon, such as a worker of Dask or of a data loader, may not start processes.
    if workers == 1 or multiprocessing.current_process().daemon:
        pool = _threads(function, workers)
    elif _uses_fork():
        pool = _forked_processes(function, workers)
    elif may_spawn:
        pool = _spawned_processes(function, workers)
    else:
        pool = _threads(function, workers)
    try:
        with pool as submit:
            yield submit
    except BrokenExecutor:
        raise ModularError("A worker was killed, perhaps for memory. Run again to go on.") from None


def _uses_fork() -> bool:
    """Return whether to fork. macOS can, but its system libraries are not safe after a fork."""
    chosen_method = multiprocessing.get_start_method(allow_none=True)
    return sys.platform == "linux" and chosen_method in (None, "fork")


@contextmanager
def _threads(function: Callable[[Any], Result], workers: int) -> Iterator[Submit[Result]]:
    pool = ThreadPoolExecutor(workers)
    try:
        yield lambda argument: pool.submit(function, argument)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _forked_processes(function: Callable[[Any], Result], workers: int) -> Iterator[Submit[Result]]:
    other_children = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, initializer=_start_worker, initargs=(function,))
    try:
        yield lambda argument: pool.submit(_call_in_worker, argument)
    except BaseException:
        # Otherwise an error or Ctrl-C would have to wait for the running jobs.
        for worker in set(multiprocessing.active_children()) - other_children:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _spawned_processes(function: Callable[[Any], Result], workers: int) -> Iterator[Submit[Result]]:
    import loky

    # loky's workers cannot watch their parent, so they watch a pipe that only it can write to.
    reader, writer = multiprocessing.Pipe(duplex=False)
    with reader, writer:
        pool = loky.ProcessPoolExecutor(
            workers,
            context=loky.backend.get_context("loky"),
            initializer=_start_worker,
            initargs=(function, reader),
        )
        try:
            yield lambda argument: pool.submit(_call_in_worker, argument)
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _start_worker(function: Callable[[Any], Any], parent_pipe: Connection | None = None) -> None:
    global _worker_function
    # Collecting a model that the parent left behind would join threads that a fork does not have.
    gc.freeze()
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends the workers
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()


def _call_in_worker(argument: Any) -> Any:
    return _worker_function(argument)


def _exit_with_parent(parent_pipe: Connection | None) -> None:
    """Exit when the parent process dies, since a pool's workers would wait for jobs for ever."""
    if parent_pipe:
        wait([parent_pipe])
    elif parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
