"""Writing a new folder whole or not at all."""

import contextlib
import errno
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from posenc import _staging
from posenc._errors import InvalidValueError
from posenc._files import (
    AnyPath,
    cannot_write,
    check_space,
    explaining_errors,
    is_inside,
    is_same,
    resolve_outside_cache,
)


def check_new_folder(path: AnyPath, size: int = 0, *, sources: Iterable[Path] = ()) -> Path:
    """Like `check_destination`, for a folder. It must be new or empty, and outside `sources`."""
    target = resolve_outside_cache(path)
    for source in sources:
        if is_inside(target.parent, source):
            raise cannot_write(path, f"it is inside the source, {source}; give a folder outside it")
    _staging.clear_abandoned(target.parent)
    if os.path.lexists(target) and not _staging.is_empty(target):
        raise InvalidValueError(f"{path} exists; give a new folder, or an empty one")
    check_space(path, target if target.exists() else target.parent, size)
    return target


@contextlib.contextmanager
def atomic_folder(path: AnyPath, *, last: str) -> Iterator[Path]:
    """Yield a new folder that is renamed to `path` only if the block ends without an exception.

    An empty folder that cannot be replaced is filled instead, ending with the entry named `last`.
    """
    with explaining_errors(path):
        target = check_new_folder(path)
        in_place = target.exists() and not _is_replaceable(target)
        with _staging.stage(target if in_place else target.parent) as stage:
            stage.partial.mkdir()
            if target.exists() and not in_place:
                shutil.copystat(target, stage.partial)
            yield stage.partial
            if in_place:
                stage.move_out(last)
            else:
                os.replace(stage.partial, target)


def _is_replaceable(folder: Path) -> bool:
    """Whether a new folder can be renamed over this empty one without harm."""
    if sys.platform == "win32" or os.path.ismount(folder) or is_same(folder, Path()):
        return False
    try:
        # `ismount` misses bind mounts. Linux reports a move across one even for a missing file.
        os.rename(folder / ".posenc-absent", folder.parent / ".posenc-absent")
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    status = folder.stat()
    is_ours = (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
    return is_ours and os.access(folder.parent, os.W_OK)
