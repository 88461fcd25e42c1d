"""The RoPE of one type of layer in a GGUF file."""

import math
from dataclasses import replace

import numpy as np

from posenc import _checks, scaling
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.rope import note_softmax_scale, read_base
from posenc.checkpoints.configs.rope_axes import with_sections
from posenc.checkpoints.configs.rope_scaling import LENGTH, ORIGINAL, read_lengths
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.values import as_integer
from posenc.schemes.rope import RoPE

FACTOR_TENSORS = ("rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight")
_FREQS, _SHORT, _LONG = FACTOR_TENSORS

_TYPES = ("linear", "yarn", "longrope")
_ATTENTION = "rope.scaling.attn_factor"
# The divisor that converters write for a pair that does not turn.
_STILL = 1e30
_LLAMA3_LENGTH = 8192

Factors = dict[str, list[float]]


def read_gguf_rope(settings: Settings, factors: Factors) -> tuple[RoPE, int | None, int | None]:
    """The scheme and its two lengths."""
    family = settings.family
    dim = _head_width(settings)
    turning = settings.integer("rotary_dim", high=dim) or dim
    if family.uses("half_rotary_dim"):
        turning //= 2
    if family.uses("last_channels"):
        settings.note(f"the scheme applies to the last {turning} of each head's {dim} channels")
        dim = turning
    rope = RoPE(dim, base=read_base(settings), layout=family.layout, rotary_dim=turning)
    if family.uses("half_rotary_dim"):
        # The tensor is padded to the width of the other layers.
        factors = {name: values[: turning // 2] for name, values in factors.items()}
    rule = None
    if family.scaled:
        for name, values in factors.items():
            if len(values) != turning // 2:
                raise InvalidValueError(
                    f"{name} has {len(values):,} entries, but this RoPE rotates {turning // 2} "
                    "pairs; convert the model again"
                )
        rule = _scaling(settings, factors)
    if family.uses("last_channels"):
        note_softmax_scale(settings, rule)
    scaled = replace(rope, scaling=rule)
    lengths = _llama3_lengths(settings, rope, scaled) or read_lengths(rule, settings, settings)
    return _with_axes(scaled, settings), *lengths


def _head_width(settings: Settings) -> int:
    if width := settings.integer("head_dim", high=_checks.MAX_WIDTH):
        return width
    path, heads = settings.stated("num_attention_heads") or ("", None)
    if not isinstance(heads, list) or not heads:
        return settings.need("hidden_size") // settings.need("num_attention_heads")
    return settings.need("hidden_size") // as_integer(path, max(heads))


def _scaling(settings: Settings, factors: Factors) -> scaling.Scaling | None:
    # Not read as a word, because there "none" would count as absent, and absent means linear.
    prefix, scope = settings.scopes[0]
    name = scope.get("rope.scaling.type", "linear")
    if name != "none" and name not in _TYPES:
        raise InvalidValueError(
            f"{prefix}rope.scaling.type is {_checks.show(name)}, a scaling that posenc does not "
            f"know; it knows {', '.join(_TYPES)}"
        )
    settings.stated("rope.scaling.type")
    factor = (settings.number("factor") if name != "none" else None) or 1.0
    if name == "yarn" and factor != 1:
        if factors:
            raise InvalidValueError(f"it has both YaRN and {min(factors)}; no scheme has both")
        return _yarn(settings, factor)
    settings.agree(_ATTENTION, 1)
    if _FREQS in factors:
        return _per_frequency([value * factor for value in factors[_FREQS]])
    if factors or name == "longrope":
        return _longrope(settings, factors, factor)
    return scaling.Linear(factor) if factor != 1 else None


def _yarn(settings: Settings, factor: float) -> scaling.Scaling:
    family = settings.family
    rule = scaling.YaRN(factor, original_length=settings.integer(ORIGINAL) or settings.need(LENGTH))
    for key in ("beta_fast", "beta_slow"):
        if family.uses(key) and (beta := settings.number(key)):
            rule = replace(rule, **{key: beta})  # type: ignore[arg-type]
        settings.agree(key, getattr(rule, key))
    if family.uses("mscale_all_dim") and (mscale := settings.number("mscale_all_dim")):
        # For latent attention the converter stores a tenth of the value.
        latent = family.uses("last_channels")
        mscale = round(10 * mscale, 7) if latent else mscale
        rule = replace(rule, mscale=mscale if latent else 1.0, mscale_all_dim=mscale)
    if (gain := settings.number(_ATTENTION)) not in (None, 1):
        rule = replace(rule, attention_factor=rule._attention_factor() * (gain or 0))
    return rule


def _per_frequency(factors: list[float]) -> scaling.Scaling:
    turning = factors.count(1.0)
    if turning and factors[turning:] == [_STILL] * (len(factors) - turning) and _STILL in factors:
        # Nudged up where rounding would otherwise drop a pair.
        fraction = turning / len(factors)
        exact = int(fraction * len(factors)) == turning
        return scaling.Proportional(fraction if exact else math.nextafter(fraction, 1))
    return scaling.PerFrequency(factors)


def _longrope(settings: Settings, factors: Factors, factor: float) -> scaling.Scaling:
    for name in (_SHORT, _LONG):
        if name not in factors:
            raise InvalidValueError(f"its LongRoPE lacks the tensor {name}; give the whole model")
    length = settings.need(LENGTH)
    original = settings.integer(ORIGINAL) or length
    short, long = ([value * factor for value in factors[name]] for name in (_SHORT, _LONG))
    rule = scaling.LongRoPE(short, long, original_length=original, factor=length / original)
    attention = settings.number(_ATTENTION) or 1.0
    usual = math.isclose(attention, rule._attention_factor(), rel_tol=2**-23)
    return rule if usual else replace(rule, attention_factor=attention)


def _llama3_lengths(settings: Settings, plain: RoPE, scaled: RoPE) -> tuple[int, int | None] | None:
    """The file keeps only the result of Llama 3's rule, and not the length that it starts from."""
    if not isinstance(scaled.scaling, scaling.PerFrequency):
        return None
    for high in (4, 1):
        factor = max(scaled.scaling.factors)
        rule = scaling.Llama3(factor, original_length=_LLAMA3_LENGTH, high_freq_factor=high)
        expected = replace(plain, scaling=rule).frequencies
        if factor > 1 and np.allclose(scaled.frequencies, expected, rtol=1e-5, atol=0):
            settings.note(f"{_FREQS} holds the factors of {rule}")
            return _LLAMA3_LENGTH, read_lengths(rule, settings, settings)[1]
    return None


def _with_axes(rope: RoPE, settings: Settings) -> RoPE:
    kind = settings.family.axes
    items = settings.items("rope.dimension_sections") if kind else None
    sections = [size for item in items or () if (size := as_integer(*item, low=0))]
    if kind is None or len(sections) < 2:
        return rope
    # llama.cpp has M-RoPE in the half layout alone, so its converters permute the weights.
    return with_sections(replace(rope, layout="half"), kind, sections, "rope.dimension_sections")
