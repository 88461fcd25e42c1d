"""Turns the best fit into conclusions: what the port does, and what the values cannot tell."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify import roundness
from posenc.analysis.identify.noise import first_repeat
from posenc.analysis.rotation.fit import Fit
from posenc.analysis.rotation.frequencies import locate, wrap
from posenc.analysis.rotation.naming import roundest, slipped_bases
from posenc.analysis.rotation.port import Angles, Doubt, Fault, Port, at_length, show_position
from posenc.scaling import Linear, Llama3, PerFrequency, Proportional, YaRN
from posenc.schemes.rope import RoPE

# Frequencies that are this close are the same, for every purpose here.
_CLOSE = 1e-5
# A range of this relative width counts as a measurement of a setting.
_MEASURED = 1e-3
_FLOAT16_MAX = 65504


def explain(fits: Sequence[Fit], angles: Angles, expected: RoPE | None) -> Port:
    """The conclusions from the likeliest fit, its rivals, and the angles of all the tokens."""
    fit = fits[0]
    rivals = [rival for rival in fits[1:] if _disagree(fit, rival, expected)]
    view, measurement, rope = fit.view, fit.measurement, fit.named.rope
    if measurement.dtype == "float16":
        # An overflow is part of that fault, and no second one.
        angles = angles[angles.is_rotation | (abs(angles.positions) < _FLOAT16_MAX / 2)]
    strays = fit.strays(angles)
    gain = _gain(fit, expected)
    max_error, has_drift = _error(fit, angles[~strays], gain)
    ranges = [*_uncertain_ranges(fit)]
    doubts = [_rivalry(fit, rival) for rival in rivals[:1]] or [*_blind_spots(fit, expected)]
    doubts += [Doubt(text, _advice(fit)) for text, is_wide in ranges if is_wide and not expected]
    notes = [*view.pairing.notes, *_slips(fit, expected)]
    notes += [text for text, is_wide in ranges if expected or not is_wide]
    if view.pairing.first and not view.faults:
        notes.append(f"the scheme is that of the last {rope.dim} channels of each head")
    return Port(
        rope=rope,
        gain=gain,
        start=measurement.start,
        computed_in=measurement.dtype if measurement.rounded or has_drift else None,
        max_error=max_error,
        faults=(*view.faults, *measurement.faults, *_stray_faults(fit, angles, strays)),
        rounding=_rounding(fit),
        doubt=doubts[0] if doubts else None,
        unsure=frozenset(name for rival in rivals for name in fit.changed ^ rival.changed),
        head=view.head,
        notes=tuple(notes),
    )


def _gain(fit: Fit, expected: RoPE | None) -> float:
    low, high = fit.view.angles.gain
    ropes = [rope for rope in (expected, fit.named.rope) if rope]
    known = [*(at_length(rope, fit.length).attention_factor for rope in ropes), 1.0]
    if found := [gain for gain in known if low <= gain <= high]:
        return found[0]
    return roundest(((3 * low + high) / 4, (low + 3 * high) / 4), 1.0)[1]


def _error(fit: Fit, angles: Angles, gain: float) -> tuple[float, bool]:
    """The largest error of a cosine or sine, and whether the angles are seen to drift."""
    exact = (angles.positions + fit.measurement.start)[:, None] * fit.frequencies
    apart = wrap(fit.measurement.phases(angles) - exact)
    is_seen = angles.errors < 4 * angles.errors.min(initial=1.0)
    floor = np.maximum(angles.errors, fit.view.floor)
    errors = abs(abs(angles.values) * np.exp(1j * apart) - gain)
    return float(errors[is_seen].max(initial=0)), bool((abs(apart) > floor).any())


def _rounding(fit: Fit) -> str | None:
    rounded, dtype = fit.measurement.rounded, fit.measurement.dtype
    if not rounded:
        return None
    if "angles" in rounded:
        text = f"computes its angles in {dtype}"
    else:
        text = f"rounds its {' and '.join(rounded)} to {dtype}"
    repeats = f", which cannot tell position {first_repeat(dtype):,} from the one before"
    return text + repeats * (rounded != ("frequencies",))


def _slips(fit: Fit, expected: RoPE | None) -> Iterator[str]:
    rope = fit.named.rope
    if expected and expected.scaling is None and rope.scaling == Linear(0.5):
        yield "twice the angles is what comes of rotating twice"
    if (
        isinstance(scaling := fit.view.rope.scaling, (YaRN, Llama3))
        and "frequencies" in fit.changed
    ):
        ends = fit.view.rope._unscaled().frequencies * (1 + 1 / scaling.factor)
        if np.allclose(ends - fit.view.rope.frequencies, fit.frequencies, rtol=0.05):
            yield "the ramp is reversed: the fast pairs are scaled, and the slow ones kept"
    slips = slipped_bases(fit.view.rope) if "base" in fit.changed else {}
    for base, slip in slips.items():
        # Without an expected base, a round one is more likely meant than a slip.
        if math.isclose(base, rope.base) and (expected or not base.is_integer()):
            yield f"base {fit.view.rope.base:.10g} acts as {base:.6g} in code that {slip}"


def stray_origin(fit: Fit, token: Angles) -> float | None:
    """The position whose angles one token has, if it is a rotation and there is one."""
    if not token.is_rotation.all():
        return None
    measurement, frequencies = fit.measurement, (fit.frequencies, fit.frequencies)
    phases, near = measurement.phases(token)[0], token.positions[0] + measurement.start
    found = locate(measurement, phases, token.errors[0], frequencies, near)
    return found[0] - measurement.start if len(found) == 1 else None


def describe_stray(fit: Fit, token: Angles) -> str:
    """What the port does to one token that the fit does not explain."""
    if not token.is_rotation.all():
        return "the result is not one rotation of every head and every row of the batch"
    if (abs(token.phases) <= token.errors).all():
        return "it leaves the token unturned, as at position 0"
    if (origin := stray_origin(fit, token)) is not None:
        return f"it turns the token as at position {show_position(origin)}"
    return "it has other angles"


def _stray_faults(fit: Fit, angles: Angles, strays: Any) -> Iterator[Fault]:
    if strays.any():
        token = angles[np.flatnonzero(strays)[:1]]
        yield Fault(
            "positions",
            f"breaks its own rule at {strays.sum():,} of {len(strays):,} tokens, first at position "
            f"{show_position(token.positions[0])}: {describe_stray(fit, token)}",
            "check which angles reach that token; look at padding, offsets and the end of a table",
        )


def _disagree(fit: Fit, rival: Fit, expected: RoPE | None) -> bool:
    """Whether a rival blames other settings or, if none are expected, is another rotation."""
    first, second = ((one.measurement.changed, one.measurement.start) for one in (fit, rival))
    differs = first != second or not _are_close(fit.frequencies, rival.frequencies)
    return differs and (expected is None or bool(fit.changed - rival.changed))


def _rivalry(fit: Fit, rival: Fit) -> Doubt:
    both = f"{_describe(fit)} and {_describe(rival)}"
    return Doubt(f"the values fit both {both}", _advice(fit, rival.frequencies))


def _describe(fit: Fit) -> str:
    start, rope = fit.measurement.start, fit.named.rope
    text = "frequencies of no known rule" if "frequencies" in fit.changed else repr(rope)[:200]
    text += f" from position {show_position(start)}" if start else ""
    others = [fault.cause for fault in fit.measurement.faults] + [_rounding(fit) or ""]
    return text + "".join(f" that {other.partition(',')[0]}" for other in others if other)


def _blind_spots(fit: Fit, expected: RoPE | None) -> Iterator[Doubt]:
    """Say so if a gross change to the fit would not show in the values."""
    rope = fit.named.rope
    scaling: Any = rope.scaling
    changes: dict[str, dict[str, Any]] = {}
    if rope.rotary_dim != 2:
        changes["twice the base"] = {"base": 2 * rope.base}
    if scaling is None and expected is None:
        changes["Llama 3's scaling"] = {"scaling": Llama3(8, original_length=8192)}
    elif scaling is not None:
        changes["no scaling"] = {"scaling": None}
    if hasattr(scaling, "factor") and not isinstance(scaling, Proportional):
        changes["twice the factor"] = {"scaling": scaling._replace(factor=2 * scaling.factor)}
    for name, fields in changes.items():
        other = at_length(rope._replace(**fields), fit.length).frequencies
        if not (
            _are_close(other, fit.frequencies)
            or fit.measurement.strays(fit.view.angles, other).any()
        ):
            yield Doubt(
                f"the slow pairs turn too little to tell {_describe(fit)} from the same "
                f"with {name}",
                _advice(fit, other),
            )


def _uncertain_ranges(fit: Fit) -> Iterator[tuple[str, bool]]:
    """A sentence for each setting that other values fit too, and whether those are far off."""
    for name, value, span in fit.named.ranges:
        usual = 10000.0 if name == "base" else 1.0
        best = roundness.RankedNumber(*roundest((value, value), usual))
        others = [roundness.number(one, usual) for one in roundness.decimals(span) if one != value]
        is_narrow = math.isclose(*span, rel_tol=_MEASURED)
        is_far = span[0] < value / 1.5 or span[1] > value * 1.5
        if is_far or any(map(best.is_rivalled_by, others)):
            yield f"the {name} is {roundness.between(span)}", not is_narrow
    if isinstance(fit.named.rope.scaling, PerFrequency) and "frequencies" in fit.changed:
        low, high = fit.measurement.low, fit.measurement.high
        if rough := int((high - low > 0.02 * high).sum()):
            yield f"the frequencies follow no known rule, and {rough} are not measured to 1%", True


def _advice(fit: Fit, other: Any = None) -> str:
    """What to record in order to tell the fit from `other` frequencies."""
    angles = fit.view.angles
    if np.isinf(angles.errors).mean() > 0.75:
        return "dump vectors that are not zero in most of their channels"
    error, reached = float(np.median(angles.errors[np.isfinite(angles.errors)])), angles.positions
    needed = 16 * float(abs(reached).max()) + 64
    if other is not None and other.shape == fit.frequencies.shape:
        gap = abs(other - fit.frequencies).max()
        needed = max(8 * error / gap, 2 * abs(reached).max(), 64) if gap else needed
    count = 2 ** math.ceil(math.log2(needed))
    finer = ", or the same ones in float32" if error > 1e-4 and len(reached) >= 8 else ""
    return f"dump positions 0 to {count - 1:,}{finer}"


def _are_close(a: Floats, b: Floats) -> bool:
    """Whether frequencies are the same. A pair that is missing is one that does not turn."""
    a, b = (np.pad(one, (0, max(len(a), len(b)) - len(one))) for one in (a, b))
    return bool(np.allclose(a, b, rtol=_CLOSE, atol=0))
