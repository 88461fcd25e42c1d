"""Identifies a port by calling it as a model would: near and far, in bulk and to decode."""

from dataclasses import replace

from posenc import _checks
from posenc._arrays import Array
from posenc._errors import InvalidTypeError
from posenc.analysis.rotation.arrays import Tokens, identify_tokens
from posenc.analysis.rotation.caller import RUN, Caller, Function, strays
from posenc.analysis.rotation.explain import describe_stray, stray_origin
from posenc.analysis.rotation.fit import Fit
from posenc.analysis.rotation.lengths import never_scaled, past_a_limit
from posenc.analysis.rotation.port import Fault, Port, length_limit
from posenc.schemes.rope import RoPE

_FARTHEST = 2**17
_MAX_DIM = 2**12
# One call is long enough to show a count of its tokens in float16.
_LONG = 4096
# The ends and the lengths of calls that go on from a cache, within the positions of the first call.
_DECODING = {"several tokens that follow a cache": (24, 8), "a single token": (20, 1)}


def identify_function(function: Function, dim: int, like: Array, expected: RoPE | None) -> Port:
    if not callable(function):
        raise InvalidTypeError(
            f"function must be callable as function(x, positions), got {_checks.show(function)}"
        )
    call = Caller(function, _checks.integer("dim", dim, 2, _MAX_DIM), like)
    runs, notes = [call(RUN)], []
    decoding = {name: call.attempt(*sizes) for name, sizes in _DECODING.items()}
    while (end := 2 * runs[-1].length) <= max(_FARTHEST, 4 * length_limit(expected)):
        if isinstance(run := call.attempt(end), Exception):
            notes.append(
                f"positions up to {runs[-1].length - 1:,} were checked; the function raised "
                f"{type(run).__name__} at {end - 1:,}"
            )
            break
        runs.append(run)
    port, fits = _identify(Tokens.joined(runs), expected)
    if fits and (fault := _decoding_fault(fits[0], decoding)):
        port = _identify(runs[0], expected)[0] if _has_strays(port) else port
        return replace(port.with_fault(fault), doubt=None, unsure=frozenset())
    if fits:
        port = _at_every_length(call, port, fits, runs, expected)
    if port.doubt:
        usual = "let the function take later positions" if notes else "run it on float32 vectors"
        port = replace(port, doubt=port.doubt._replace(advice=port.doubt.for_function or usual))
    return port.noting(*notes)


def _identify(tokens: Tokens, expected: RoPE | None) -> tuple[Port, list[Fit]]:
    return identify_tokens(tokens, tokens.views(expected), expected, 1)


def _has_strays(port: Port) -> bool:
    return any(fault.setting == "positions" for fault in port.faults)


def _decoding_fault(fit: Fit, calls: dict[str, Tokens | Exception]) -> Fault | None:
    fix = "take each token's angles from its own position"
    for name, run in calls.items():
        if isinstance(run, Exception):
            error = f"{type(run).__name__}: {str(run)[:200]}"
            return Fault("decoding", f"fails in decoding, on {name}, with {error}", fix)
        angles = run.angles(fit.view.pairing)
        if (wrong := fit.strays(angles)).any():
            token = angles[wrong][-1:]
            what = f"at position {token.positions[0]:.0f}, {describe_stray(fit, token)}"
            if len(wrong) > 1 and stray_origin(fit, token) == len(wrong) - 1:
                what = "it ignores the positions, and counts from 0 in every call"
            return Fault("decoding", f"is wrong in decoding, on {name}: {what}", fix)
    return None


def _at_every_length(
    call: Caller, port: Port, fits: list[Fit], runs: list[Tokens], expected: RoPE | None
) -> Port:
    """Follow up the first call that strays, and try one call with many tokens."""
    fit = fits[0]
    kept = next((i for i, run in enumerate(runs) if strays(fit, run)), len(runs))
    if _has_strays(port):
        return past_a_limit(call, fits, runs[:kept], runs[kept:], expected) if kept else port
    if fit.named.rope._needs_length:
        return never_scaled(call, port, fit, runs[-1].length - 1)
    length = min(runs[-1].length, _LONG)
    if isinstance(long := call.attempt(length, length), Tokens) and strays(fit, long):
        return _identify(long, expected)[0].noting(f"this shows in a call of {length:,} tokens")
    return port
