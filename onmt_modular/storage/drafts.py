"""The hidden folders in which outputs are written, and their clean-up after a killed run.

The draft of `out` is `.partial-XXXXXXXX-out/out`. Its folder also holds the lock of the run that
writes it and, for the instant in which a folder is replaced, the earlier result.
"""

import glob
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from onmt_modular.storage.locks import try_lock
from onmt_modular.storage.paths import StrPath, errors_naming

_RANDOM_BYTES = 4
_RANDOM_PATTERN = "[0-9a-f]" * (2 * _RANDOM_BYTES)


@contextmanager
def draft_of(destination: Path, create: Callable[[Path], None], shown: StrPath) -> Iterator[Path]:
    """Yield a draft made by `create`, and delete its hidden folder after the block.

    An error names `shown`, the path that the user gave, in place of the hidden folder.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    _delete_abandoned_drafts(destination)
    random_part = os.urandom(_RANDOM_BYTES).hex()
    folder = destination.with_name(f".partial-{random_part}-{destination.name}")
    draft = folder / destination.name
    try:
        folder.mkdir()
        with try_lock(_lock_path(draft)), errors_naming(folder):
            create(draft)
            yield draft
    except OSError as error:
        if str(error.filename).startswith(str(folder)):
            error.filename = os.fspath(shown)
        raise
    finally:
        _delete_draft(draft, destination)


def backup_path(draft: Path) -> Path:
    """Return where an earlier result waits while the draft takes its place."""
    return draft.with_name(f".previous-{draft.name}")


def _lock_path(draft: Path) -> Path:
    """Return the draft's lock file. On a Windows share, a locked draft could not be written."""
    return draft.with_name(f"{draft.name}.lock")


def _delete_abandoned_drafts(destination: Path) -> None:
    """Delete the hidden folders that killed runs left, and none that merely has such a name."""
    pattern = f".partial-{_RANDOM_PATTERN}-{glob.escape(destination.name)}"
    for folder in destination.parent.glob(pattern):
        draft = folder / destination.name
        expected = {draft, backup_path(draft), _lock_path(draft)}
        with suppress(OSError):  # it is another user's, or its own run has just removed it
            if folder.is_symlink() or not expected.issuperset(folder.iterdir()):
                continue
            # The lock is released first, because Windows cannot delete an open file.
            with try_lock(_lock_path(draft)) as is_abandoned:
                pass
            if is_abandoned:
                _delete_draft(draft, destination)


def _delete_draft(draft: Path, destination: Path) -> None:
    """Delete a draft's folder, first restoring an earlier result that nothing has replaced."""
    if os.path.exists(backup_path(draft)) and not os.path.lexists(destination):
        backup_path(draft).rename(destination)
    shutil.rmtree(draft.parent, ignore_errors=True)
