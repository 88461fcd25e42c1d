"""The hidden place where a file or a folder is written before it gets its name.

A stage is two entries with one random stem: `.posenc-*.partial`, the file or folder itself, and
`.posenc-*.lock`, which its writer keeps locked. The system drops the lock of a killed process, so
the next writer in that folder can tell what was abandoned from what is still being written.
"""

import contextlib
import errno
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PREFIX = ".posenc-"


@dataclass(frozen=True)
class Stage:
    """`partial` does not exist yet. The writer makes it as usual, so the umask sets its mode."""

    lock: Path
    # Windows lets only the handle that holds a lock read or write the file.
    handle: int

    @property
    def partial(self) -> Path:
        return self.lock.with_suffix(".partial")

    def move_out(self, last: str) -> None:
        """Move the entries of the partial folder up beside it, ending with the one named `last`."""
        if set(self.lock.parent.iterdir()) != {self.lock, self.partial}:
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY))
        entries = sorted(self.partial.iterdir(), key=lambda entry: entry.name == last)
        # These moves are not one step, so the lock lists them for whoever has to undo them.
        with open(self.handle, "w", closefd=False) as file:
            json.dump([_identity(entry) for entry in entries], file)
        for entry in entries:
            entry.rename(self.lock.with_name(entry.name))

    def discard(self) -> None:
        """Remove the stage, and whatever an unfinished `move_out` has moved."""
        try:
            if self.partial.is_dir() and any(self.partial.iterdir()):
                for entry in self._moved():
                    entry.rename(self.partial / entry.name)
            _remove(self.partial)
        finally:
            os.close(self.handle)
        self.lock.unlink(missing_ok=True)

    def _moved(self) -> list[Path]:
        os.lseek(self.handle, 0, os.SEEK_SET)
        try:
            with open(self.handle, closefd=False) as file:
                moves = json.load(file)
        except ValueError:  # The list is complete before the first move.
            return []
        return [entry for entry in self.lock.parent.iterdir() if _identity(entry) in moves]


@contextlib.contextmanager
def stage(folder: Path) -> Iterator[Stage]:
    """A stage in `folder`, which is discarded when the block ends."""
    clear_abandoned(folder)
    handle, name = tempfile.mkstemp(".lock", PREFIX, folder)
    new = Stage(Path(name), handle)
    try:
        # A file system without locks refuses them to `clear_abandoned` too.
        with contextlib.suppress(OSError):
            _lock(handle, wait=True)
        yield new
    finally:
        with contextlib.suppress(OSError):
            new.discard()


def clear_abandoned(folder: Path) -> None:
    """Discard the user's stages in `folder` whose writers are dead."""
    for lock in list(folder.glob(f"{PREFIX}*.lock")):
        with contextlib.suppress(OSError), open(lock, "r+b") as file:
            # In a shared folder, another user's list of moves could name our files.
            if sys.platform != "win32" and lock.lstat().st_uid != os.geteuid():
                continue
            _lock(file.fileno(), wait=False)
            abandoned = Stage(lock, os.dup(file.fileno()))
            # Windows cannot remove a file that is open.
            file.close()
            abandoned.discard()


def is_vacant(folder: Path) -> bool:
    """Whether `folder` is a folder that is empty once its abandoned stages are discarded."""
    clear_abandoned(folder)
    # Older releases took no lock.
    for partial in list(folder.glob(f"{PREFIX}*.partial")):
        if not partial.with_suffix(".lock").exists():
            _remove(partial)
    return folder.is_dir() and not any(folder.iterdir())


def _identity(entry: Path) -> list[str | int]:
    # With the time, a file that someone has since put there or edited is not taken for ours.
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
