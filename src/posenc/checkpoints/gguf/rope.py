"""Reading the RoPE of one type of layer from a GGUF file."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.rope import note_last_channels, read_base
from posenc.checkpoints.configs.rope_axes import with_sections
from posenc.checkpoints.configs.rope_scaling import LENGTH, ORIGINAL, read_lengths
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.values import as_integer
from posenc.scaling import Linear, Llama3, LongRoPE, PerFrequency, Proportional, Scaling, YaRN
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

# The tensors that hold a divisor for each pair's frequency, by name.
Factors = dict[str, list[float]]
# The scalings that a file's metadata can describe without any tensor.
_MetadataScaling = Linear | YaRN | None


def read_gguf_rope(settings: Settings, factors: Factors) -> tuple[RoPE, int | None, int | None]:
    """Return the RoPE, the trained length and the extended length."""
    family = settings.family
    unscaled = _unscaled(settings)
    stated = _metadata_scaling(settings) if family.scaled else None
    factors = _layer_factors(settings, factors, len(unscaled.frequencies))
    gain = stated._attention_factor() if stated else 1.0
    if (
        not family.uses("no_attention_factor")
        and (stored := settings.number(ATTENTION)) is not None
    ):
        gain *= _checks.positive(ATTENTION, stored)
    if family.uses("scaled_softmax") and stated:
        _note_softmax_factor(settings, stated, gain)
    # Mark this key as used. It only affects Granite, whose row of the table switches on it.
    settings.stated("rope.scaling.finetuned")

    scaling = _combined(settings, unscaled, stated, factors, gain)
    scaled = replace(unscaled, scaling=scaling)
    for_lengths = stated if isinstance(scaling, LongRoPE) and LONG not in factors else scaling
    lengths = _llama3_lengths(settings, unscaled, scaled) or read_lengths(
        for_lengths, settings, settings
    )
    return _with_axes(scaled, settings), *lengths


def _unscaled(settings: Settings) -> RoPE:
    family = settings.family
    dim = _head_width(settings)
    rotary_dim = settings.integer("rotary_dim", high=dim) or dim
    if family.uses("half_rotary_dim"):
        rotary_dim //= 2
    if family.uses("last_channels"):
        note_last_channels(settings, rotary_dim, dim)
        dim = rotary_dim
    base = read_base(settings)
    if family.uses("alpha") and (alpha := settings.number("alpha") or 0) > 0 and dim > 2:
        settings.note(f"the base is {base:g}, raised by NTK scaling with an alpha of {alpha:g}")
        base *= alpha ** (dim / (dim - 2))
    return RoPE(dim, base=base, layout=family.layout, rotary_dim=rotary_dim)


def _head_width(settings: Settings) -> int:
    if width := settings.integer("head_dim", high=_checks.MAX_WIDTH):
        return width
    path, heads = settings.stated("num_attention_heads") or ("", None)
    if not isinstance(heads, list) or not heads:
        return settings.need("hidden_size") // settings.need("num_attention_heads")
    return settings.need("hidden_size") // as_integer(path, max(heads))


def _layer_factors(settings: Settings, factors: Factors, pairs: int) -> Factors:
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


def _metadata_scaling(settings: Settings) -> _MetadataScaling:
    """The scaling that the metadata describes, leaving out the tensors and attn_factor."""
    # `settings.word` would treat "none" as absent, and an absent type means linear.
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
        settings.mark_used("factor", 1)
        return None
    return _yarn(settings, factor) if name == "yarn" else Linear(factor)


def _yarn(settings: Settings, factor: float) -> YaRN:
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
    return YaRN(factor, original_length=_original_length(settings), **options)


def _original_length(settings: Settings) -> int:
    return settings.integer(ORIGINAL, low=0) or settings.need(LENGTH)


def _mscale_all_dim(settings: Settings) -> float:
    family = settings.family
    stored = (family.uses("mscale_all_dim") and settings.number("mscale_all_dim")) or 0.0
    # Where the softmax is scaled, the converter stores a tenth of the value.
    return round(10 * stored, 7) if family.uses("scaled_softmax") else stored


def _note_softmax_factor(settings: Settings, stated: Linear | YaRN, gain: float) -> None:
    """llama.cpp's DeepSeek attention treats every scaling as YaRN, and applies its gain again."""
    growth = 0.1 * math.log(stated.factor)
    if isinstance(stated, Linear):
        gain *= 1 + growth
    factor = (gain * (1 + growth * _mscale_all_dim(settings))) ** 2
    settings.record.softmax_factor = factor
    settings.note(f"the scaling also multiplies the softmax scale, by {factor:.6g}")


def _combined(
    settings: Settings, unscaled: RoPE, stated: _MetadataScaling, factors: Factors, gain: float
) -> Scaling | None:
    """Express the metadata's scaling, the tensors' divisors and the gain as a single scaling."""
    if not factors and gain == (stated._attention_factor() if stated else 1):
        return stated
    if not factors and isinstance(stated, YaRN):
        return replace(stated, attention_factor=gain)
    divisors = (unscaled.frequencies / replace(unscaled, scaling=stated).frequencies).round(12)
    if LONG in factors:
        settings.note(
            "llama.cpp chooses the long factors by the size of its context, for all tokens"
        )
        length, original = settings.need(LENGTH), _original_length(settings)
        short, long = ((divisors * factors[name]).tolist() for name in (SHORT, LONG))
        scaling = LongRoPE(short, long, original_length=original, factor=length / original)
        usual = math.isclose(gain, scaling._attention_factor(), rel_tol=2**-23)
        return scaling if usual else replace(scaling, attention_factor=gain)
    combined = (divisors * factors.get(FREQS, 1.0)).tolist()
    if gain != 1:
        settings.note("a gain on cos and sin is given as a LongRoPE whose two lists are equal")
        original = _original_length(settings)
        return LongRoPE(combined, combined, original_length=original, attention_factor=gain)
    fraction = _rotated_fraction(factors[FREQS])
    if fraction and not isinstance(stated, YaRN):
        return Proportional(fraction, factor=stated.factor if stated else 1.0)
    return PerFrequency(combined)


def _rotated_fraction(factors: list[float]) -> float | None:
    """The fraction of pairs that rotate, if the tensor only stops the others, or else None."""
    rotated = factors.count(1.0)
    if not rotated or set(factors[rotated:]) != {STILL}:
        return None
    # Use the next float up if rounding would otherwise lose a pair.
    fraction = rotated / len(factors)
    return fraction if int(fraction * len(factors)) == rotated else math.nextafter(fraction, 1)


def _llama3_lengths(
    settings: Settings, unscaled: RoPE, scaled: RoPE
) -> tuple[int, int | None] | None:
    """Return the trained and extended lengths if the divisors are Llama 3's scaling, or else None.

    The file stores only the divisors, and not the trained length that they were computed from.
    """
    if not isinstance(scaled.scaling, PerFrequency):
        return None
    for high in (4, 1):
        factor = max(scaled.scaling.factors)
        scaling = Llama3(factor, original_length=_LLAMA3_LENGTH, high_freq_factor=high)
        expected = replace(unscaled, scaling=scaling).frequencies
        if factor > 1 and np.allclose(scaled.frequencies, expected, rtol=1e-5, atol=0):
            settings.note(f"{FREQS} holds the factors of {scaling}")
            return _LLAMA3_LENGTH, read_lengths(scaling, settings, settings)[1]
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
    # llama.cpp supports M-RoPE only in the half layout, so its converters permute the weights.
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
