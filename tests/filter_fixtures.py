import multiprocessing
import os

import pytest

_START_METHODS = [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()]


@pytest.fixture(params=_START_METHODS, scope="module")
def start_method(request):
    """Run a module's tests with each way to start a worker. Under spawn, nothing can fork."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "spawn":
            patch.delattr(os, "fork", raising=False)
        yield request.param
    multiprocessing.set_start_method(before, force=True)
