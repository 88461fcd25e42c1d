"""Hidden temporary paths, where a file or folder is written before it gets its final name.

A stage is two entries with the same random stem: the writer creates `.posenc-*.partial`, and holds
a lock on `.posenc-*.lock`. A killed process loses its lock, which marks its stage as abandoned.
"""

import contextlib
import errno
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PREFIX = ".posenc-"


class Stage:
    def __init__(self, lock: Path, handle: int) -> None:
        # The descriptor is kept because, on Windows, no other can read or write a locked file.
        self.lock, self.handle, self.partial = lock, handle, lock.with_suffix(".partial")

    def move_out(self, last: str) -> None:
        """Move the partial folder's entries into its parent, ending with the one named `last`."""
        if set(self.lock.parent.iterdir()) != {self.lock, self.partial}:
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY))
        entries = sorted(self.partial.iterdir(), key=lambda entry: entry.name == last)
        # The moves are not atomic, so they are listed in the lock file for `discard` to undo.
        with open(self.handle, "w", closefd=False) as file:
            json.dump([_identity(entry) for entry in entries], file)
        for entry in entries:
            entry.rename(self.lock.with_name(entry.name))

    def discard(self) -> None:
        """Remove the stage, and any entries that an interrupted `move_out` has already moved."""
        try:
            if self.partial.is_dir() and any(self.partial.iterdir()):
                self._undo_moves()
            _remove(self.partial)
        finally:
            os.close(self.handle)
        self.lock.unlink(missing_ok=True)

    def _undo_moves(self) -> None:
        os.lseek(self.handle, 0, os.SEEK_SET)
        # If the list is incomplete, nothing has been moved yet.
        with contextlib.suppress(ValueError), open(self.handle, closefd=False) as file:
            moves = json.load(file)
            for entry in [each for each in self.lock.parent.iterdir() if _identity(each) in moves]:
                entry.rename(self.partial / entry.name)


@contextlib.contextmanager
def stage(folder: Path) -> Iterator[Stage]:
    """Create a stage in `folder`, and discard it when the block ends."""
    clear_abandoned(folder)
    handle, name = tempfile.mkstemp(".lock", PREFIX, folder)
    new = Stage(Path(name), handle)
    try:
        # On a file system without locks, `clear_abandoned` cannot lock either, and skips the stage.
        with contextlib.suppress(OSError):
            _lock(handle, wait=True)
        yield new
    finally:
        with contextlib.suppress(OSError):
            new.discard()


def clear_abandoned(folder: Path) -> None:
    """Discard this user's stages in `folder` whose writing process has ended."""
    for lock in list(folder.glob(f"{PREFIX}*.lock")):
        with contextlib.suppress(OSError), open(lock, "r+b") as file:
            # In a shared folder, another user's list of moves could name our files.
            if sys.platform != "win32" and lock.lstat().st_uid != os.geteuid():
                continue
            _lock(file.fileno(), wait=False)
            abandoned = Stage(lock, os.dup(file.fileno()))
            file.close()  # Windows cannot remove a file that is open.
            abandoned.discard()


def is_empty(folder: Path) -> bool:
    """Discard the abandoned stages in `folder`, and return whether it is then an empty folder."""
    clear_abandoned(folder)
    # Older releases of posenc left partial files without a lock file.
    for partial in list(folder.glob(f"{PREFIX}*.partial")):
        if not partial.with_suffix(".lock").exists():
            _remove(partial)
    return folder.is_dir() and not any(folder.iterdir())


def _identity(entry: Path) -> list[str | int]:
    # The modification time keeps a file that someone has since replaced or edited from matching.
    return [entry.name, entry.lstat().st_mtime_ns]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _lock(handle: int, *, wait: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(handle, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
