"""Identifies a port by calling it.

Each call has consecutive positions, so that a function which takes only an offset can be wrapped.
"""

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import Array, Floats, adapter_of, is_array
from posenc._arrays.arguments import resolve_result
from posenc._errors import InvalidTypeError
from posenc.analysis.rotation.arrays import Tokens, Values, check_alike, identify_tokens
from posenc.analysis.rotation.explain import explain, stray_origin
from posenc.analysis.rotation.fit import Fit
from posenc.analysis.rotation.port import Doubt, Fault, Port, divisors, length_limit
from posenc.scaling import DynamicNTK, LongRoPE, Scaling
from posenc.schemes.rope import RoPE

Function = Callable[[Any, Any], Any]

# The batch, the heads and the length of most calls. They differ, so that a mixed-up axis shows.
_BATCH, _HEADS, _RUN = 2, 3, 32
_FARTHEST = 2**17
_MAX_DIM = 2**12
_ONE_TOKEN = 19


@dataclass
class _Caller:
    function: Function
    dim: int
    like: Array
    longest: int = 0

    def __call__(self, end: int, length: int = _RUN) -> Tokens:
        """Rotate random vectors at the `length` positions before `end`."""
        adapter, like, dtype = resolve_result(like=self.like)
        shape = (*((_BATCH, _HEADS) if length <= _RUN else (1, 1)), length, self.dim)
        noise = np.random.default_rng(end).random(shape, np.float32) - np.float32(0.5)
        # Values far from 0 show every pair's angle equally well.
        x = adapter.cast(adapter.from_numpy(noise + np.copysign(0.5, noise), like), dtype)
        before = _values(x).copy()
        result = self.function(x, adapter.arange(end - length, length, like))
        if not is_array(result):
            raise InvalidTypeError(
                f"function must return one array, the rotated x, and gave {_checks.show(result)}; "
                "wrap it, as in lambda x, positions: rotate(x, x, positions)[0]"
            )
        after = _values(result).copy()
        check_alike(("x", "the function's result"), before, after)
        return Tokens.of(before, after, np.arange(end - length, end, dtype=float), 2)

    def attempt(self, end: int, length: int = _RUN) -> Tokens | Exception:
        """The same, but a function with a table of positions may fail in any way past its end."""
        try:
            if end < self.longest:
                # A function that remembers the longest sequence forgets it after a short one.
                self(_RUN)
            self.longest = end
            return self(end, length)
        except Exception as error:
            return error


def _values(array: Array) -> Values:
    values: Values = adapter_of(array).to_numpy(array)
    return values if values.dtype.kind == "f" else values.astype(np.float32)


def identify_function(function: Function, dim: int, like: Array, expected: RoPE | None) -> Port:
    if not callable(function):
        raise InvalidTypeError(
            f"function must be callable as function(x, positions), got {_checks.show(function)}"
        )
    call = _Caller(function, _checks.integer("dim", dim, 2, _MAX_DIM), like)
    runs, notes = [call(_RUN)], []
    limit = length_limit(expected)
    while (end := _RUN * 2 ** len(runs)) <= max(_FARTHEST, 4 * limit):
        if isinstance(run := call.attempt(end), Exception):
            notes.append(
                f"positions up to {end // 2 - 1:,} were checked; the function raised "
                f"{type(run).__name__} at {end - 1:,}"
            )
            break
        runs.append(run)
    # Decoding takes one token at a time, often by another code path.
    single = call.attempt(_ONE_TOKEN + 1, 1)
    extra = [] if isinstance(single, Exception) else [single]
    port, fits = _identify(Tokens.joined([*runs, *extra]), expected, 1)
    if any(fault.setting == "positions" for fault in port.faults) and fits:
        kept = next((i for i, run in enumerate(runs) if _strays(fits[0], run)), len(runs))
        if 0 < kept < len(runs):
            port = _past_a_limit(call, fits, runs[:kept], runs[kept], expected)
    elif port.rope and port.rope._needs_length:
        port = _never_scaled(port, port.rope, limit, int(runs[-1].positions[-1]))
    if port.doubt:
        advice = "let the function take later positions" if notes else "run it on float32 vectors"
        port = replace(port, doubt=port.doubt._replace(advice=advice))
    return port.noting(*notes)


def _identify(tokens: Tokens, expected: RoPE | None, length: int) -> tuple[Port, list[Fit]]:
    return identify_tokens(tokens, tokens.views(expected), expected, length)


def _strays(fit: Fit, run: Tokens | Exception, end: float = np.inf) -> bool:
    """Whether a call failed, or has tokens before position `end` that the fit does not explain."""
    if isinstance(run, Exception):
        return True
    return bool(fit.strays(run.angles(fit.view.pairing))[run.positions < end].any())


def _never_scaled(port: Port, rope: RoPE, limit: int, reached: int) -> Port:
    """The account of a port that kept its short frequencies, where they depend on the length."""
    if reached < limit:
        return replace(port, doubt=Doubt(f"the scaling changes only past {limit:,} tokens", ""))
    is_unscaled = isinstance(rope.scaling, DynamicNTK)
    return replace(port, rope=rope._unscaled() if is_unscaled else rope.for_length(limit))


def _past_a_limit(
    call: _Caller, fits: list[Fit], near: list[Tokens], far: Tokens, expected: RoPE | None
) -> Port:
    """The account of a port that follows the fit in the `near` calls, and not in the next."""
    fit, first = fits[0], int(near[-1].positions[-1]) + 1
    pairing, ends = fit.view.pairing, range(first, 2 * first + 1)
    port = explain(fits, Tokens.joined(near).angles(pairing), expected)
    origins = {stray_origin(fit, far.angles(pairing)[at : at + 1]) for at in (_RUN - 2, _RUN - 1)}
    if origins == {_RUN - 2, _RUN - 1} and first == _RUN:
        cause = "ignores the positions, and counts from 0 in every call, which breaks decoding"
        fault = Fault("positions", cause, "pass the positions, or the first one as an offset")
        return replace(port, faults=(*port.faults, fault))
    limit = ends[bisect.bisect(ends, False, 1, key=lambda n: _strays(fit, call.attempt(n))) - 1]
    is_gathered = origins == {limit - 1} or not np.isfinite(far.after[-1]).any()
    if is_gathered and adapter_of(call.like).name == "JAX":
        return port.noting(f"its table ends at {limit:,} rows, and JAX raises no error past them")
    doubled = call.attempt(2 * limit, 2 * limit)
    if isinstance(doubled, Tokens) and _strays(fit, sample := doubled.sample(), limit):
        # The tokens before the limit have changed too, so this is not the end of a table.
        return _by_length(call, port, fit.named.rope, limit, sample)
    past = call.attempt(limit + 1)
    tokens = Tokens.joined([*near, *([past] if isinstance(past, Tokens) else []), far])
    return explain(fits, tokens.angles(pairing), expected)


def _by_length(call: _Caller, port: Port, short: RoPE, limit: int, doubled: Tokens) -> Port:
    """The account of a port whose frequencies are those of `short` only up to `limit` tokens."""
    long, fits = _identify(doubled, short, 2 * limit)
    between = call.attempt(length := limit * 3 // 2, length)
    if fits and long.faults == port.faults and isinstance(between, Tokens):
        fit = fits[0]
        seen = {2 * limit: fit.view.angles, length: between.sample().angles(fit.view.pairing)}
        for scaling in _length_scalings(short, limit, fit.frequencies):
            rope = short._replace(scaling=scaling)
            tried = ((seen[n], rope.for_length(n).frequencies) for n in seen)
            if not any(fit.measurement.strays(*one, slack=1.5).any() for one in tried):
                gain = None if long.gain == port.gain else long.gain
                return replace(port, rope=rope, long_gain=gain)
    cause = f"changes its angles in sequences of over {limit:,} tokens, by no known rule"
    fault = Fault("scaling", cause, "check the formula that depends on the length")
    return replace(port, faults=(*port.faults, fault))


def _length_scalings(short: RoPE, limit: int, doubled: Floats) -> Iterator[Scaling]:
    """The scalings that may give `short` up to `limit` tokens, and `doubled` at twice as many."""
    own: Any = short.scaling
    if short._needs_length:
        yield own if isinstance(own, DynamicNTK) else own._replace(original_length=limit)
    if len(doubled) != len(short.frequencies):
        return
    factors = divisors(short, doubled)
    # Dynamic NTK begins gently, so it shows only some tokens past its original length.
    starts = dict.fromkeys(limit // step * step for step in (1024, 1000, 64, 100, 1))
    for digits, start in product((1, 2, 4), filter(None, starts)):
        if (factor := (factors[-1] - 1) / (2 * limit / start - 1)) > 0:
            yield DynamicNTK(float(f"{factor:.{digits}g}"), original_length=start)
    if isinstance(own, LongRoPE):
        yield own._replace(long_factors=factors, original_length=limit)
    yield LongRoPE(divisors(short, short.frequencies), factors, original_length=limit)
