"""Reading .npy and .npz files. Nothing is ever unpickled."""

import contextlib
import dataclasses
import functools
import math
import os
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.tables.tensor import (
    ByteReader,
    Tensor,
    check_memory,
    fetch_from_bytes,
    file_reader,
    in_memory,
    is_shape,
)
from posenc.checkpoints.text import open_binary


def list_npy(path: Path) -> dict[str, Tensor]:
    with open_binary(path) as file:
        size = os.fstat(file.fileno()).st_size
        return {"": _array("", path, file, size, file_reader(path))}


def list_npz(path: Path) -> dict[str, Tensor]:
    tensors = {}
    with _archive(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as file:
                    read = _member_reader(path, member)
                    tensors[name] = _array(name, path, file, member.file_size, read)
    return tensors


def is_npz(path: Path) -> bool:
    """Whether a zip file is a NumPy archive and not a torch checkpoint."""
    with _archive(path) as archive:
        return not any(name.endswith("data.pkl") for name in archive.namelist())


@contextlib.contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with open_binary(path) as file, zipfile.ZipFile(file) as archive:
            yield archive
    except PosencError:
        raise
    except Exception as error:  # zipfile and its decompressors share no narrower base.
        raise InvalidValueError(
            f"{path} is truncated or damaged ({error}); save or download it again"
        ) from None


def _member_reader(path: Path, member: zipfile.ZipInfo) -> ByteReader:
    @functools.cache
    def inflate() -> bytes:
        check_memory(f"{member.filename} in {path}", 2 * member.file_size)
        with _archive(path) as archive:
            data = archive.read(member)
            if len(data) != member.file_size:
                raise EOFError(f"{member.filename} ends early")
        return data

    return lambda offset, size: inflate()[offset : offset + size]


def _array(name: str, path: Path, file: IO[bytes], size: int, read: ByteReader) -> Tensor:
    label = f"{name} in {path}" if name else path
    shape, fortran_order, dtype = _header(file, label)
    origin = file.tell()
    if dtype.hasobject:

        def refuse(start: int, stop: int) -> np.typing.NDArray[np.float64]:
            raise InvalidValueError(
                f"{label} holds pickled Python objects, which posenc never loads; save a plain "
                "array of floats"
            )

        return Tensor(name, str(path), shape, "object", refuse)
    needed = origin + math.prod(shape) * dtype.itemsize
    if needed > size:
        raise InvalidValueError(
            f"{label} is truncated: shape {shape} needs {needed:,} bytes, and it has {size:,}; "
            "save or download it again"
        )
    # The .npy format has no bfloat16, so np.save stores it as an untyped two-byte value.
    bfloat16 = dtype == np.dtype("V2")
    fetch = fetch_from_bytes(read, origin, "bfloat16" if bfloat16 else dtype.str)
    tensor = Tensor(name, str(path), shape, "bfloat16" if bfloat16 else dtype.name, fetch)
    if fortran_order:
        transposed = dataclasses.replace(tensor, shape=shape[::-1])
        return dataclasses.replace(tensor, fetch=in_memory(lambda: transposed.read().T))
    return tensor


def _header(file: IO[bytes], label: object) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if np.lib.format.read_magic(file) == (1, 0):
                shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
        valid = is_shape(shape) and dtype.itemsize > 0
    except Exception:  # NumPy lets the errors of Python's own tokenizer and parser through.
        valid = False
    if not valid:
        raise InvalidValueError(
            f"{label} is not a .npy array, or its header is truncated or damaged; save it again "
            "with numpy.save"
        )
    return shape, fortran_order, dtype
