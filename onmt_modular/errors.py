"""The exception for a user's mistake, and how a command reports it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

# A shell reports 128 plus the signal's number for a process that a signal ended.
_INTERRUPTED_STATUS = 130
_BROKEN_PIPE_STATUS = 141

_FULL_INSTALL = "Run `pip install .` in the onmt-modular folder for the full install."
_WHERE_OPENNMT_RUNS = "It comes with the full install on Python 3.11; see docs/installing.md."
# The packages that some installs lack, by import name: the package's name, and how to get it.
_OPTIONAL_PACKAGES = {
    "matplotlib": ("matplotlib", "Run `pip install matplotlib`."),
    "scipy": ("SciPy", _FULL_INSTALL),
    "torch": ("PyTorch", _FULL_INSTALL),
    "transformers": ("transformers", "Run `pip install transformers`."),
    "onmt": ("OpenNMT-py", _WHERE_OPENNMT_RUNS),
    "pyonmttok": ("pyonmttok", _WHERE_OPENNMT_RUNS),
    "distributed": ("Dask", 'Run `pip install "dask[distributed]"`.'),
}


class ModularError(Exception):
    """A mistake that the user can put right. The message says what is wrong, and how to fix it."""


def did_you_mean(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return a sentence that names the nearest known word, or "" if none is near.

    `likeness` is the least similarity that counts as near, from 0 to 1, as in `difflib`.
    """
    nearest = get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def check_version(found: object, supported: int, what: object) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if not isinstance(found, int) or found > supported:
        raise ModularError(
            f"{what} has format version {found}, and this release reads up to version "
            f"{supported}. Upgrade onmt-modular."
        )


def is_installed(module: str) -> bool:
    """Return whether a top-level module can be imported, without importing it."""
    return find_spec(module) is not None


def require(module: str, purpose: str) -> None:
    """Refuse to go on without an optional package: `require("torch", "Training")`."""
    if not is_installed(module):
        raise ModularError(_missing_package_message(module, purpose))


def _missing_package_message(module: str, purpose: str) -> str:
    package, advice = _OPTIONAL_PACKAGES[module]
    return f"{purpose} needs {package}, which is not installed. {advice}"


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End a command with one message and a non-zero status, in place of a traceback."""
    try:
        yield
    except ModularError as error:
        raise SystemExit(f"Error: {error}") from None
    except ModuleNotFoundError as error:
        if error.name not in _OPTIONAL_PACKAGES:
            raise
        raise SystemExit(f"Error: {_missing_package_message(error.name, 'This')}") from None
    except BrokenPipeError:
        raise SystemExit(_BROKEN_PIPE_STATUS) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise SystemExit(f"Error: {place}{error.strerror or error}") from None
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED_STATUS) from None
