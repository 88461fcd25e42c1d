"""The RoPE of one type of layer in a GGUF file."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from posenc import _checks, scaling
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.rope import note_last_channels, read_base
from posenc.checkpoints.configs.rope_axes import with_sections
from posenc.checkpoints.configs.rope_scaling import LENGTH, ORIGINAL, read_lengths
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.values import as_integer
from posenc.schemes.axes import Axes
from posenc.schemes.rope import RoPE

FACTOR_TENSORS = ("rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight")
FREQS, SHORT, LONG = FACTOR_TENSORS
TYPE = "rope.scaling.type"
ATTENTION = "rope.scaling.attn_factor"
SECTIONS = "rope.dimension_sections"
# The divisor that converters write for a pair that does not turn.
STILL = 1e30

_TYPES = ("linear", "yarn", "longrope")
# The coordinate that each section reads: time, row, column, and a fourth that is 0 for text.
_SECTION_ORDERS = {"tyxz": (0, 1, 2, 3), "zyxt": (3, 1, 2, 0)}
_LLAMA3_LENGTH = 8192

Factors = dict[str, list[float]]
Stretch = scaling.Linear | scaling.YaRN | None


def read_gguf_rope(settings: Settings, factors: Factors) -> tuple[RoPE, int | None, int | None]:
    """The scheme and its two lengths."""
    family = settings.family
    plain = _unscaled(settings)
    stretch = _stretch(settings) if family.scaled else None
    factors = _own_factors(settings, factors, len(plain.frequencies))
    gain = stretch._attention_factor() if stretch else 1.0
    if (
        not family.uses("no_attention_factor")
        and (stored := settings.number(ATTENTION)) is not None
    ):
        gain *= _checks.positive(ATTENTION, stored)
    if family.uses("scaled_softmax") and stretch:
        _note_softmax_factor(settings, stretch, gain)
    # Only Granite acts on this key, through its row of the table.
    settings.stated("rope.scaling.finetuned")

    rule = _combined(settings, plain, stretch, factors, gain)
    scaled = replace(plain, scaling=rule)
    spanning = stretch if isinstance(rule, scaling.LongRoPE) and LONG not in factors else rule
    lengths = _llama3_lengths(settings, plain, scaled) or read_lengths(spanning, settings, settings)
    return _with_axes(scaled, settings), *lengths


def _unscaled(settings: Settings) -> RoPE:
    family = settings.family
    dim = _head_width(settings)
    turning = settings.integer("rotary_dim", high=dim) or dim
    if family.uses("half_rotary_dim"):
        turning //= 2
    if family.uses("last_channels"):
        note_last_channels(settings, turning, dim)
        dim = turning
    base = read_base(settings)
    if family.uses("alpha") and (alpha := settings.number("alpha") or 0) > 0 and dim > 2:
        settings.note(f"the base is {base:g}, raised by NTK scaling with an alpha of {alpha:g}")
        base *= alpha ** (dim / (dim - 2))
    return RoPE(dim, base=base, layout=family.layout, rotary_dim=turning)


def _head_width(settings: Settings) -> int:
    if width := settings.integer("head_dim", high=_checks.MAX_WIDTH):
        return width
    path, heads = settings.stated("num_attention_heads") or ("", None)
    if not isinstance(heads, list) or not heads:
        return settings.need("hidden_size") // settings.need("num_attention_heads")
    return settings.need("hidden_size") // as_integer(path, max(heads))


def _own_factors(settings: Settings, factors: Factors, pairs: int) -> Factors:
    """The tensors of divisors that this type of layer uses."""
    family = settings.family
    if not family.scaled or family.uses("no_factors"):
        return {}
    if family.uses("half_rotary_dim"):
        # The tensor is padded to the width of the other layers.
        factors = {name: values[:pairs] for name, values in factors.items()}
    for name, values in factors.items():
        if len(values) != pairs:
            raise InvalidValueError(
                f"{name} has {len(values):,} entries, but this RoPE rotates {pairs} pairs; "
                "convert the model again"
            )
    if FREQS in factors:
        return {FREQS: factors[FREQS]}
    if factors or settings.word(TYPE) == "longrope":
        for name in (SHORT, LONG):
            if name not in factors:
                raise InvalidValueError(
                    f"its LongRoPE lacks the tensor {name}; give the whole model"
                )
    return factors


def _stretch(settings: Settings) -> Stretch:
    """The scaling that the keys describe, apart from the tensors and the stored gain."""
    # Not read as a word, because there "none" would count as absent, and absent means linear.
    prefix, scope = settings.scopes[0]
    name = scope.get(TYPE, "linear")
    if name != "none" and name not in _TYPES:
        raise InvalidValueError(
            f"{prefix}{TYPE} is {_checks.show(name)}, a scaling that posenc does not know; it "
            f"knows {', '.join(_TYPES)}"
        )
    settings.stated(TYPE)
    factor = (settings.number("factor") if name != "none" else None) or 1.0
    if factor == 1:
        settings.agree("factor", 1)
        return None
    return _yarn(settings, factor) if name == "yarn" else scaling.Linear(factor)


def _yarn(settings: Settings, factor: float) -> scaling.YaRN:
    family = settings.family
    options: dict[str, Any] = {
        key: beta
        for key in ("beta_fast", "beta_slow")
        if family.uses(key) and (beta := settings.number(key))
    }
    if all_dim := _mscale_all_dim(settings):
        mscale = all_dim if family.uses("equal_mscale") else 1.0
        growth = 0.1 * math.log(factor)
        if all_dim > 0:
            options |= {"mscale": mscale, "mscale_all_dim": all_dim}
        elif 1 + growth * all_dim > 0:
            options["attention_factor"] = (1 + growth * mscale) / (1 + growth * all_dim)
        else:
            raise InvalidValueError(f"{settings.spelling('mscale_all_dim')} is too far below 0")
    if family.uses("yarn_without_attention_factor"):
        options["attention_factor"] = 1.0
    return scaling.YaRN(factor, original_length=_original_length(settings), **options)


def _original_length(settings: Settings) -> int:
    return settings.integer(ORIGINAL, low=0) or settings.need(LENGTH)


def _mscale_all_dim(settings: Settings) -> float:
    family = settings.family
    stored = (family.uses("mscale_all_dim") and settings.number("mscale_all_dim")) or 0.0
    # Where the softmax is scaled, the converter stores a tenth of the value.
    return round(10 * stored, 7) if family.uses("scaled_softmax") else stored


def _note_softmax_factor(
    settings: Settings, stretch: scaling.Linear | scaling.YaRN, gain: float
) -> None:
    """llama.cpp's DeepSeek attention takes every scaling for YaRN, and applies its gain again."""
    growth = 0.1 * math.log(stretch.factor)
    if isinstance(stretch, scaling.Linear):
        gain *= 1 + growth
    factor = (gain * (1 + growth * _mscale_all_dim(settings))) ** 2
    settings.record.softmax_factor = factor
    settings.note(f"the scaling also multiplies the softmax scale, by {factor:.6g}")


def _combined(
    settings: Settings, plain: RoPE, stretch: Stretch, factors: Factors, gain: float
) -> scaling.Scaling | None:
    """One scaling for the keys' stretch, the tensors' divisors and the gain on cos and sin."""
    if not factors and gain == (stretch._attention_factor() if stretch else 1):
        return stretch
    if not factors and isinstance(stretch, scaling.YaRN):
        return replace(stretch, attention_factor=gain)
    divisors = (plain.frequencies / replace(plain, scaling=stretch).frequencies).round(12)
    if LONG in factors:
        settings.note(
            "llama.cpp chooses the long factors by the size of its context, for all tokens"
        )
        length, original = settings.need(LENGTH), _original_length(settings)
        short, long = ((divisors * factors[name]).tolist() for name in (SHORT, LONG))
        rule = scaling.LongRoPE(short, long, original_length=original, factor=length / original)
        usual = math.isclose(gain, rule._attention_factor(), rel_tol=2**-23)
        return rule if usual else replace(rule, attention_factor=gain)
    whole = (divisors * factors.get(FREQS, 1.0)).tolist()
    if gain != 1:
        settings.note("a gain on cos and sin is given as a LongRoPE whose two lists are equal")
        original = _original_length(settings)
        return scaling.LongRoPE(whole, whole, original_length=original, attention_factor=gain)
    fraction = _turning_fraction(factors[FREQS])
    if fraction and not isinstance(stretch, scaling.YaRN):
        return scaling.Proportional(fraction, factor=stretch.factor if stretch else 1.0)
    return scaling.PerFrequency(whole)


def _turning_fraction(factors: list[float]) -> float | None:
    """The share of the pairs that turn, if the tensor does nothing but stop the others."""
    turning = factors.count(1.0)
    if not turning or set(factors[turning:]) != {STILL}:
        return None
    # Nudged up where rounding would otherwise drop a pair.
    fraction = turning / len(factors)
    return fraction if int(fraction * len(factors)) == turning else math.nextafter(fraction, 1)


def _llama3_lengths(settings: Settings, plain: RoPE, scaled: RoPE) -> tuple[int, int | None] | None:
    """The file keeps only the result of Llama 3's rule, and not the length that it starts from."""
    if not isinstance(scaled.scaling, scaling.PerFrequency):
        return None
    for high in (4, 1):
        factor = max(scaled.scaling.factors)
        rule = scaling.Llama3(factor, original_length=_LLAMA3_LENGTH, high_freq_factor=high)
        expected = replace(plain, scaling=rule).frequencies
        if factor > 1 and np.allclose(scaled.frequencies, expected, rtol=1e-5, atol=0):
            settings.note(f"{FREQS} holds the factors of {rule}")
            return _LLAMA3_LENGTH, read_lengths(rule, settings, settings)[1]
    return None


def _with_axes(rope: RoPE, settings: Settings) -> RoPE:
    kind = settings.family.axes
    items = settings.items(SECTIONS) if kind else None
    sections = [size for item in items or () if (size := as_integer(*item, low=0))]
    if kind is None or len(sections) < 2:
        return rope
    order = settings.word("rope.section_order") or "tyxz"
    coordinates = _SECTION_ORDERS[_checks.choice("rope.section_order", order, (*_SECTION_ORDERS,))]
    if order != "tyxz":
        settings.note("the first section of an image's tokens reads a fourth coordinate, not time")
    # llama.cpp has M-RoPE in the half layout alone, so its converters permute the weights.
    rope = with_sections(replace(rope, layout="half"), kind, sections, SECTIONS)
    assert isinstance(rope.axes, Axes)
    if kind == "interleaved" and len(sections) == 3:
        sectors = (pair % sum(sections) for pair in range(len(rope.frequencies)))
        if left_over := sum(sector >= 3 * sections[sector % 3] for sector in sectors):
            settings.assume(
                "value",
                f"time turns the {left_over} slow pair(s) that the sections leave over; llama.cpp "
                "does not turn them for text",
            )
    return replace(rope, axes=replace(rope.axes, coordinates=coordinates[: len(sections)]))
