"""An assertion for the tests of a project that has its own RoPE."""

import textwrap
from collections.abc import Callable
from typing import Any

from posenc import _checks
from posenc._arrays import Array
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.analysis.diff.findings import Difference
from posenc.analysis.diff.ports import compare_port
from posenc.analysis.rotation.calls import identify_function
from posenc.schemes.rope import RoPE

__all__ = ["assert_rope"]


def assert_rope(function: Callable[[Any, Any], Any], rope: RoPE, *, like: Array = None) -> None:
    """Assert that a function rotates as a RoPE does, and name the cause if it does not.

    The rounding of the usual float32 code passes, and so do results in half precision. Angles that
    are computed in half precision fail.

    Args:
        function: Called as `function(x, positions)`, as by `posenc.identify_rope`.
        rope: What it should be, such as `posenc.read_config(model).only()`.
        like: An array whose library, device and floating dtype x gets. By default, x is float32
            in NumPy.

    Raises:
        AssertionError: With each difference and its fix, or with the reason why the function's
            results cannot show that there is none.

    >>> rope = RoPE(8, layout="interleaved")
    >>> assert_rope(lambda x, positions: rope(x, positions), rope)
    """
    __tracebackhide__ = True
    if not isinstance(rope, RoPE):
        raise InvalidTypeError(
            f"rope must be a RoPE, got {_checks.show(rope)}; for a model, pass "
            "posenc.read_config(model).only()"
        )
    if rope.axes is not None:
        raise InvalidValueError(
            f"rope has axes={rope.axes}, and the function gets one coordinate for each token; test "
            "the RoPE of one axis at a time, or for M-RoPE, dataclasses.replace(rope, axes=None)"
        )
    port = identify_function(function, rope.dim, like, rope)
    findings = list(compare_port(rope, port))
    differences = [one for one in findings if isinstance(one, Difference)]
    if not (differences or port.doubt):
        return
    verdict = "the function does not rotate as it should" if differences else "cannot tell"
    lines = [f"{verdict}; A is {textwrap.shorten(repr(rope), 200)}, and B is the function"]
    for one in differences:
        lines += [f"differs  {one.cause}", f"    fix  {one.fix}"]
    if port.doubt and not port.unsure:
        lines.append(f"doubt    {port.doubt}")
    notes = [one for one in findings if isinstance(one, str)]
    raise AssertionError("\n".join(lines + [f"note     {note}" for note in notes]))
