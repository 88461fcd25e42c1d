"""Where posenc may write, and files and folders that are written whole or not at all."""

import contextlib
import errno
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from posenc import _staging
from posenc._errors import InvalidValueError

_Path = str | os.PathLike[str]

_CACHED_REPOSITORY = re.compile("(models|datasets|spaces|kernels)--.+")
# As many links as Linux follows.
_MAX_LINKS = 40


def check_destination(path: _Path, size: int = 0, *, source: _Path | None = None) -> Path:
    """Return the real path of a file to write, refusing one that cannot take `size` bytes.

    `source` is the file or folder that the command reads. A new file may be put into that folder,
    but none of its files is replaced through a link.
    """
    target = _outside_the_cache(path)
    if source is not None and target.exists():
        origin = Path(os.path.expanduser(source))
        if _is_same(target, origin) or (os.path.islink(path) and is_inside(target, origin)):
            raise InvalidValueError(
                f"cannot write {path}: that would change the source, {source}; give another name"
            )
    if target.is_dir():
        raise InvalidValueError(f"cannot write {path}: it is a folder; give a file name")
    if os.path.lexists(target) and not target.is_file():
        raise InvalidValueError(f"cannot write {path}: it is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise InvalidValueError(f"cannot write {path}: it is read-only; give another name")
    _check_room(path, target.parent, size)
    return target


def check_new_folder(path: _Path, size: int = 0, *, sources: Iterable[Path] = ()) -> Path:
    """Return the real path of a folder to write: new or empty, and inside none of `sources`."""
    target = _outside_the_cache(path)
    for source in sources:
        if is_inside(target.parent, source):
            raise InvalidValueError(
                f"cannot write {path}: it is inside the source, {source}; give a folder outside it"
            )
    _staging.clear_abandoned(target.parent)
    if os.path.lexists(target) and not _staging.is_vacant(target):
        raise InvalidValueError(f"{path} exists; give a new folder, or an empty one")
    _check_room(path, target if target.exists() else target.parent, size)
    return target


def is_inside(path: Path, folder: Path) -> bool:
    """Whether `path` is `folder` or lies in it, by whatever links or spelling either is named."""
    real = Path(os.path.realpath(path))
    return any(_is_same(each, folder) for each in (real, *real.parents))


@contextlib.contextmanager
def atomic_write(path: _Path, size: int = 0) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block ends without an exception.

    `size` is the least number of bytes that will be written, where that is known.
    """
    with _naming_errors(path):
        target = check_destination(path, size)
        with _staging.stage(target.parent) as stage:
            with open(stage.partial, "xb") as file:
                if target.exists():
                    shutil.copymode(target, stage.partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            # A rename, unlike a write in place, leaves other hard links to the old file alone.
            os.replace(stage.partial, target)


@contextlib.contextmanager
def atomic_folder(path: _Path, *, last: str) -> Iterator[Path]:
    """Give a folder that takes the name `path` only if the block ends without an exception.

    An empty folder that cannot be replaced is filled instead, and gets the entry `last` last.
    """
    with _naming_errors(path):
        target = check_new_folder(path)
        fill = target.exists() and not _is_replaceable(target)
        with _staging.stage(target if fill else target.parent) as stage:
            stage.partial.mkdir()
            if target.exists() and not fill:
                shutil.copystat(target, stage.partial)
            yield stage.partial
            if fill:
                stage.move_out(last)
            else:
                os.replace(stage.partial, target)


@contextlib.contextmanager
def _naming_errors(path: _Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidValueError(
            f"cannot write {path}: {error.strerror or error}; nothing was changed"
        ) from error


def _outside_the_cache(path: _Path) -> Path:
    """The real path, unless it or any link on the way to it is in a cache of the hub."""
    places, step = [Path(os.path.abspath(path))], Path(path)
    for _ in range(_MAX_LINKS):
        if not os.path.islink(step):
            break
        places.append(Path(os.path.realpath(step.parent), step.name))
        step = step.parent / os.readlink(step)
    target = Path(os.path.realpath(path))
    if any(_is_cache(folder) for place in (*places, target) for folder in (place, *place.parents)):
        raise InvalidValueError(
            f"cannot write {path}: it leads into the hub's cache, which must match the hub; write "
            "somewhere else"
        )
    return target


def _is_cache(folder: Path) -> bool:
    # A cache is known by its layout, because any program can keep one anywhere with `cache_dir`.
    if _CACHED_REPOSITORY.fullmatch(folder.name):
        return os.path.isdir(folder / "snapshots")
    if folder.name in ("blobs", "refs", "snapshots") and all(
        os.path.isdir(folder.with_name(name)) for name in ("blobs", "snapshots")
    ):
        return True
    # The default cache as a whole, and the blobs that the repositories of any cache share.
    root = {"hub": folder, "blobs": folder.parent}.get(folder.name)
    return root is not None and any(root.glob("*--*/snapshots"))


def _is_same(a: Path, b: Path) -> bool:
    return os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b)


def _check_room(path: _Path, folder: Path, size: int) -> None:
    if not folder.is_dir():
        raise InvalidValueError(
            f"cannot write {path}: the folder {Path(path).parent} does not exist; create it first"
        )
    if not os.access(folder, os.W_OK):
        raise InvalidValueError(
            f"cannot write {path}: the folder {folder} is read-only; write elsewhere"
        )
    if size > (free := shutil.disk_usage(folder).free):
        raise InvalidValueError(
            f"cannot write {path}: it needs {size:,} bytes and the disk has {free:,} free; "
            "write less, or write elsewhere"
        )


def _is_replaceable(folder: Path) -> bool:
    """Whether a new folder can be renamed over this empty one, with nothing lost."""
    if sys.platform == "win32" or os.path.ismount(folder) or _is_same(folder, Path()):
        return False
    try:
        # `ismount` misses a bind mount. Linux refuses a move across one before it seeks the file.
        os.rename(folder / ".posenc-absent", folder.parent / ".posenc-absent")
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    status = folder.stat()
    is_ours = (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
    return is_ours and os.access(folder.parent, os.W_OK)
