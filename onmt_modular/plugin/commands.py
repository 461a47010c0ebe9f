"""Tell OpenNMT-py's commands from a user's program that calls the same classes."""

import traceback
from contextlib import AbstractContextManager, nullcontext

from onmt_modular.errors import exit_on_error


def is_run_by(module: str) -> bool:
    """Tell whether the caller runs inside this module's `main`, as a script or with `python -m`."""
    return any(
        frame.f_code.co_name == "main"
        and getattr(frame.f_globals.get("__spec__"), "name", None) == module
        for frame, _ in traceback.walk_stack(None)
    )


def errors_as_exits(module: str) -> AbstractContextManager[None]:
    """Turn errors into one message and an exit under this command. A program gets exceptions."""
    return exit_on_error() if is_run_by(module) else nullcontext()
