"""The compiled kernel. `views.c` describes the arrays, and a job that returns False wrote nothing.

`positions` is an array, or the first of consecutive integers. `fresh` says that `out` was just
allocated. `operation` and `outputs` are the enumerations of those names in `kernel.h`, and
`threads` is its struct.
"""

from typing import Any

def available() -> list[str]: ...
def choose(name: str, /) -> None: ...
def lend(parallel: int, thread_number: int, /) -> None: ...
def plan(
    terms: bytes,
    limbs: bytes,
    source: bytes,
    bounds: bytes,
    sections: bytes,
    gathers: bool,
    gain: float,
    offset: float,
    takes_fractions: bool,
    /,
) -> object: ...
def rows(
    plan: object, positions: Any, out: Any, fresh: bool, threads: tuple[int, int], /
) -> bool: ...
def windows(line: Any, out: Any, threads: tuple[int, int], /) -> bool: ...
def apply_at(
    operation: int,
    xs: list[Any],
    outs: list[Any],
    width: int,
    axis: int,
    plan: object,
    positions: Any,
    coordinates: int,
    outputs: int,
    threads: tuple[int, int],
    /,
) -> bool: ...
def apply_by(
    operation: int,
    xs: list[Any],
    outs: list[Any],
    width: int,
    axis: int,
    cos: Any,
    sin: Any,
    pairs: int,
    outputs: int,
    threads: tuple[int, int],
    /,
) -> bool: ...
