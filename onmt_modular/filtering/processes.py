"""One function, called in local worker processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from onmt_modular.errors import ModularError

Result = TypeVar("Result")

_function: Callable[[Any], Any]  # in a worker


@contextmanager
def local_processes(
    function: Callable[[Any], Result], workers: int
) -> Iterator[Callable[[Any], Future[Result]]]:
    """Workers are forked: they start at once, share `function`, and need no `__main__` guard."""
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    if workers == 1 or not can_fork or multiprocessing.current_process().daemon:
        threads = ThreadPoolExecutor(workers)
        try:
            yield lambda argument: threads.submit(function, argument)
        finally:
            threads.shutdown(cancel_futures=True)
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (function,))
    try:
        yield lambda argument: pool.submit(_call, argument)
    except BrokenExecutor:
        raise ModularError("A worker was killed, perhaps for memory. Run again to go on.") from None
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _call(argument: Any) -> Any:
    return _function(argument)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
