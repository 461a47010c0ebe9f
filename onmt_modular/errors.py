"""The one exception that stands for a user's mistake, and its report on a command line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class ModularError(Exception):
    """Something that the user can put right. The message says what, and how."""


def did_you_mean(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence naming the nearest known word, to append to a message; empty if none is near."""
    nearest = get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def check_version(found: object, supported: int, what: object) -> None:
    """Refuse a stored file whose format this release does not know."""
    if not isinstance(found, int) or found > supported:
        raise ModularError(
            f"{what} has format version {found}, and this release reads up to version "
            f"{supported}. Upgrade onmt-modular."
        )


@contextmanager
def exit_on_error() -> Iterator[None]:
    """For commands only: one message and a non-zero exit, in place of a traceback."""
    try:
        yield
    except ModularError as error:
        raise SystemExit(f"Error: {error}") from None
    except BrokenPipeError:
        raise SystemExit(141) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise SystemExit(f"Error: {place}{error.strerror or error}") from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
