"""Reading text and JSON files in any common encoding, with clear errors for damaged ones."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO

from posenc import _checks
from posenc._errors import InvalidValueError

MAX_JSON_BYTES = 64 * 2**20
MAX_DEPTH = 64

FilePath = str | os.PathLike[str]

_LFS_POINTER = b"version https://git-lfs"
_JSON_LINES = re.compile(r"\s*[{\[].*[}\]] *\n\s*[{\[]")

# The encodings that detection may choose from. With a longer list, a single accented letter in a
# Western text is often mistaken for a letter of another code page.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "cp1252", "cp1251"),
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
    *("cp932", "euc_jis_2004", "iso2022_jp_2", "gb18030", "big5hkscs", "cp949"),
)


@contextlib.contextmanager
def open_binary(path: FilePath) -> Iterator[BinaryIO]:
    """Open a regular file that is neither empty nor a Git LFS pointer."""
    try:
        # The type is checked before opening, because opening a pipe can block for ever.
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        raise InvalidValueError(f"{path} does not exist; check the path") from None
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
        raise InvalidValueError(f"{path} is {kind}; give the path of a file")
    try:
        with open(path, "rb") as file:
            head = file.read(len(_LFS_POINTER))
            if not head:
                raise InvalidValueError(f"{path} is empty; save or download it again")
            if head == _LFS_POINTER:
                raise InvalidValueError(
                    f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`"
                )
            file.seek(0)
            yield file
    except OSError as error:
        raise _unreadable(path, error) from None


def read_text(path: FilePath, limit: int) -> tuple[str, str]:
    """Return the text of a file of at most `limit` bytes, and its encoding.

    Every kind of line ending becomes a line feed.
    """
    # Imported here, so that a command that reads no text starts sooner.
    import chardet

    with open_binary(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise InvalidValueError(
                f"{path} has {size:,} bytes, over the limit of {limit / 2**20:,.0f} MB for this "
                "kind of file; check that it is the file you meant"
            )
        data = file.read(size)
    found = chardet.detect(data, max_bytes=size, include_encodings=_ENCODINGS, compat_names=False)
    # chardet finds no encoding for text that starts like a binary format, such as "BM25" (a
    # bitmap).
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        kind = "truncated or damaged" if found["encoding"] else "a binary file, or damaged"
        raise InvalidValueError(
            f"{path} is {kind}: byte {error.start:,} is not valid {encoding}; save it as UTF-8"
        ) from None
    if "\0" in text:
        raise InvalidValueError(f"{path} is a binary file, where text was expected")
    return text.replace("\r\n", "\n").replace("\r", "\n"), encoding


def read_json(path: FilePath, limit: int = MAX_JSON_BYTES, *, lines: bool = False) -> Any:
    """Return the JSON value in a file. A key given twice with different values is an error.

    If `lines` is true, a JSON Lines file is accepted too, and gives the list of its values.
    """
    text, _ = read_text(path, limit)
    if lines and _JSON_LINES.match(text):
        text = "[" + re.sub(r"\n(?=.*\S)", ",\n", text.strip()) + "]"
    try:
        value = json.loads(text, object_pairs_hook=_object_without_conflicts, strict=False)
    except json.JSONDecodeError as error:
        raise InvalidValueError(f"{path} {_describe_json_error(text, error)}") from None
    except RecursionError:
        raise _too_deep(path) from None
    except InvalidValueError as error:
        raise InvalidValueError(f"{path} is ambiguous: {error}") from None
    except ValueError:
        raise InvalidValueError(f"{path} holds a number with too many digits to read") from None
    check_depth(value, path)
    return value


def check_depth(value: Any, name: FilePath) -> None:
    """Refuse data that is nested more than `MAX_DEPTH` levels deep, or that contains itself."""
    level = [value] if isinstance(value, (dict, list, tuple)) else []
    for _ in range(MAX_DEPTH):
        level = list(
            {
                id(item): item
                for parent in level
                for item in (parent.values() if isinstance(parent, dict) else parent)
                if isinstance(item, (dict, list, tuple))
            }.values()
        )
    if level:
        raise _too_deep(name)


def _object_without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        for key, value in pairs:
            if value is not result[key] and value != result[key]:
                raise InvalidValueError(
                    f"it gives {_checks.show(key)} twice, as {_checks.show(value)} and as "
                    f"{_checks.show(result[key])}; keep one"
                )
    return result


def _describe_json_error(text: str, error: json.JSONDecodeError) -> str:
    body = text.strip()
    if not body:
        return "is empty; save or download it again"
    if body.startswith("<"):
        return "is a web page, not JSON; download the raw file"
    place = f"line {error.lineno:,}, column {error.colno:,}"
    if body[0] in "{[" and body[-1] not in "}]" and error.msg != "Extra data":
        return f"is truncated: its JSON breaks off at {place}; save or download it again"
    if error.pos >= len(text.rstrip()):
        return f"is truncated: its JSON is still open at {place}; save or download it again"
    found = _checks.show(text[error.pos : error.pos + 20].partition("\n")[0])
    return (
        f"is not valid JSON at {place}, near {found}: {error.msg.lower()} "
        "(JSON has no comments, single quotes or trailing commas)"
    )


def _too_deep(name: FilePath) -> InvalidValueError:
    return InvalidValueError(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels")


def _unreadable(path: FilePath, error: Exception) -> InvalidValueError:
    return InvalidValueError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")
