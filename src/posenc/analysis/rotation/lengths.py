"""Explains a function that changes from some length on: a table that ends, or a scaling."""

import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from posenc._arrays import Floats, adapter_of
from posenc.analysis.rotation.arrays import Tokens, identify_tokens
from posenc.analysis.rotation.caller import RUN, Caller, strays
from posenc.analysis.rotation.explain import explain, stray_origin
from posenc.analysis.rotation.fit import Fit
from posenc.analysis.rotation.port import Doubt, Fault, Port, divisors, length_limit
from posenc.scaling import DynamicNTK, LongRoPE, Scaling
from posenc.schemes.rope import RoPE


def never_scaled(call: Caller, port: Port, fit: Fit, reached: int) -> Port:
    """The account of a port that kept its short frequencies, where they depend on the length."""
    rope = fit.named.rope
    if reached < (limit := length_limit(rope)):
        return replace(port, doubt=Doubt(f"the scaling changes only past {limit:,} tokens", ""))
    whole = call.attempt(2 * limit, 2 * limit)
    if isinstance(whole, Tokens) and strays(fit, whole.sample()):
        cause = "scales by the number of tokens in a call, so it does not scale in decoding"
        return port.with_fault(Fault("scaling.length", cause, "use the last position plus one"))
    is_unscaled = isinstance(rope.scaling, DynamicNTK)
    return replace(port, rope=rope._unscaled() if is_unscaled else rope.for_length(limit))


def past_a_limit(
    call: Caller, fits: list[Fit], near: list[Tokens], far: list[Tokens], expected: RoPE | None
) -> Port:
    """The account of a port that follows the fit in the `near` calls, and not in the next one."""
    fit, first = fits[0], near[-1].length
    pairing, ends = fit.view.pairing, range(first, 2 * first + 1)
    port = explain(fits, Tokens.joined(near).angles(pairing), expected)
    origins = {stray_origin(fit, far[0].angles(pairing)[at : at + 1]) for at in (RUN - 2, RUN - 1)}
    if strays(fit, call.attempt(RUN)):
        return _with_memory(port, fit, far)
    limit = ends[bisect.bisect(ends, False, 1, key=lambda n: strays(fit, call.attempt(n))) - 1]
    is_clamped = origins <= {limit - 2, limit - 1} or not np.isfinite(far[0].after[-1]).any()
    if is_clamped and adapter_of(call.like).name == "JAX":
        return port.noting(f"its table ends at {limit:,} rows, and JAX raises no error past them")
    doubled = call.attempt(2 * limit, 2 * limit)
    if isinstance(doubled, Tokens) and strays(fit, sample := doubled.sample(), limit):
        # The tokens before the limit have changed too, so this is not the end of a table.
        return _by_length(call, port, fit.named.rope, limit, sample)
    past = call.attempt(limit + 1)
    tokens = Tokens.joined([*near, *([past] if isinstance(past, Tokens) else []), far[0]])
    return explain(fits, tokens.angles(pairing), expected)


def _with_memory(port: Port, fit: Fit, far: list[Tokens]) -> Port:
    """The account of a port that no longer does, for a short sequence, what it did at first."""
    remark = "the function keeps the frequencies of the longest sequence that it has seen"
    if any(strays(replace(fit, length=run.length), run) for run in far):
        return replace(port, doubt=Doubt(remark, "", "build its state anew in each call"))
    return port.noting(remark)


def _by_length(call: Caller, port: Port, short: RoPE, limit: int, doubled: Tokens) -> Port:
    """The account of a port whose frequencies are those of `short` only up to `limit` tokens."""
    long, fits = identify_tokens(doubled, doubled.views(short), short, 2 * limit)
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
    return port.with_fault(Fault("scaling", cause, "check the formula that depends on the length"))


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
    if isinstance(own, LongRoPE) and short._needs_length:
        yield own._replace(long_factors=factors, original_length=limit)
    yield LongRoPE(divisors(short, short.frequencies), factors, original_length=limit)
