"""Checks on where posenc may write, and atomic writing of files."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from posenc import _staging
from posenc._errors import InvalidValueError

AnyPath = str | os.PathLike[str]

_MAX_LINKS = 40  # Linux follows at most this many symbolic links in one path.


def check_destination(path: AnyPath, size: int = 0, *, source: AnyPath | None = None) -> Path:
    """Check that a file of `size` bytes can be written at `path`, and return its real path.

    `path` may not be `source`, the file or folder being read, or a link to a file inside it.
    """
    target = resolve_outside_cache(path)
    if source is not None and target.exists():
        origin = Path(os.path.expanduser(source))
        if is_same(target, origin) or (os.path.islink(path) and is_inside(target, origin)):
            raise cannot_write(path, f"that would change the source, {source}; give another name")
    if target.is_dir():
        raise cannot_write(path, "it is a folder; give a file name")
    if os.path.lexists(target) and not target.is_file():
        raise cannot_write(path, "it is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise cannot_write(path, "it is read-only; give another name")
    check_space(path, target.parent, size)
    return target


def is_inside(path: Path, folder: Path) -> bool:
    """Whether `path` is `folder` or is inside it, even if either is named through a link."""
    real = Path(os.path.realpath(path))
    return any(is_same(each, folder) for each in (real, *real.parents))


@contextlib.contextmanager
def atomic_write(path: AnyPath, size: int = 0) -> Iterator[BinaryIO]:
    """Open a new file that replaces `path` only if the block ends without an exception."""
    with explaining_errors(path):
        target = check_destination(path, size)
        with _staging.stage(target.parent) as stage:
            with open(stage.partial, "xb") as file:
                if target.exists():
                    shutil.copymode(target, stage.partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            # Unlike writing in place, renaming leaves other hard links to the old file unchanged.
            os.replace(stage.partial, target)


def cannot_write(path: AnyPath, reason: str) -> InvalidValueError:
    return InvalidValueError(f"cannot write {path}: {reason}")


@contextlib.contextmanager
def explaining_errors(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, f"{error.strerror or error}; nothing was changed") from error


def resolve_outside_cache(path: AnyPath) -> Path:
    """Return the real path. Refuse it if it, or a link on the way, is in a Hugging Face cache."""
    places, step = [Path(os.path.abspath(path))], Path(path)
    for _ in range(_MAX_LINKS):
        if not os.path.islink(step):
            break
        places.append(Path(os.path.realpath(step.parent), step.name))
        step = step.parent / os.readlink(step)
    target = Path(os.path.realpath(path))
    if any(_is_cache(folder) for place in (*places, target) for folder in (place, *place.parents)):
        reason = "it leads into the hub's cache, which must match the hub; write somewhere else"
        raise cannot_write(path, reason)
    return target


def _is_cache(folder: Path) -> bool:
    # A cache is recognised by its layout, because a program can put one anywhere with `cache_dir`.
    if re.fullmatch("(models|datasets|spaces|kernels)--.+", folder.name):
        return os.path.isdir(folder / "snapshots")
    siblings = (folder.parent / "blobs", folder.parent / "snapshots")
    if folder.name in ("blobs", "refs", "snapshots") and all(map(os.path.isdir, siblings)):
        return True
    # This covers the default cache's root, and the blobs folder that a cache's repositories share.
    root = {"hub": folder, "blobs": folder.parent}.get(folder.name)
    return root is not None and any(root.glob("*--*/snapshots"))


def is_same(a: Path, b: Path) -> bool:
    return os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b)


def check_space(path: AnyPath, folder: Path, size: int) -> None:
    if not folder.is_dir():
        raise cannot_write(path, f"the folder {Path(path).parent} does not exist; create it first")
    if not os.access(folder, os.W_OK):
        raise cannot_write(path, f"the folder {folder} is read-only; write elsewhere")
    if size > (free := shutil.disk_usage(folder).free):
        reason = f"it needs {size:,} bytes and the disk has {free:,} free"
        raise cannot_write(path, f"{reason}; write less, or write elsewhere")
