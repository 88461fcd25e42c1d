"""Reading the RoPE of one layer from a config."""

import math
from collections.abc import Mapping
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.rope_axes import with_axes
from posenc.checkpoints.configs.rope_scaling import (
    has_parameters,
    read_lengths,
    read_rope_type,
    read_scaling,
)
from posenc.checkpoints.configs.settings import Scope, Settings
from posenc.scaling import Scaling, YaRN
from posenc.schemes.base import Layout
from posenc.schemes.rope import RoPE

BASE = "rope_theta"
FRACTION = "partial_rotary_factor"
# MLX's name for the interleaved layout.
TRADITIONAL = "rope_traditional"

_DEFAULT_BASE = 10000.0


def read_rope(settings: Settings, label: str) -> tuple[RoPE, int | None, int | None] | None:
    """Return a layer's RoPE, trained length and extended length, or None if it has no RoPE.

    `label` is the name of the layer's entry in rope_parameters, which is usually its type.
    """
    parameters = _parameters(settings, label)
    if parameters is None:
        return None
    family = settings.family
    is_null = not settings.has(BASE) and (parameters.is_null(BASE) or settings.is_null(BASE))
    if is_null and family.uses("null_base"):
        return None
    rope_type = read_rope_type(parameters, settings)
    scaling = read_scaling(rope_type, parameters, settings)
    base = read_base(settings, parameters)

    if family.uses("qk_rope_head_dim"):
        dim = rotary_dim = _latent_width(settings, parameters, scaling)
    else:
        dim = _head_width(settings)
        rotary_dim = dim if rope_type == "proportional" else _rotary_dim(dim, parameters, settings)
    if family.uses("last_channels"):
        note_last_channels(settings, rotary_dim, dim)
        dim = rotary_dim
    if rotary_dim % 2 and rotary_dim < dim and scaling is None:
        # transformers keeps the odd width in the exponent, and then rotates one channel more.
        settings.note(
            f"an odd rotary width, {rotary_dim}, is given as {rotary_dim + 1} at a higher base"
        )
        base, rotary_dim = base * base ** (1 / rotary_dim), rotary_dim + 1

    settings.mark_used("rotary_dim", rotary_dim)
    rope = RoPE(dim, base=base, layout=_layout(settings), rotary_dim=rotary_dim, scaling=scaling)
    return with_axes(rope, parameters, settings), *read_lengths(scaling, parameters, settings)


def read_base(settings: Settings, parameters: Settings | None = None) -> float:
    base = _read_parameter(BASE, parameters or settings, settings)
    if base is None:
        base = _DEFAULT_BASE
        settings.note_default(f"{settings.spelling(BASE)} = {base:g}")
    if settings.family.uses("rope_ratio") and (ratio := settings.number("rope_ratio") or 1) != 1:
        base *= ratio
        settings.assume(
            "value",
            "rope_ratio multiplies the base, as in ChatGLM3 and GLM-4; the code of ChatGLM2-6B-32K "
            "divides the positions by it instead",
        )
    return _checks.positive(settings.spelling(BASE), base)


def _layout(settings: Settings) -> Layout:
    family = settings.family
    layout = family.layout
    if family.uses("rope_interleave") and (flag := settings.flag("rope_interleave")) is not None:
        settings.check_dropped("rope_interleave", layout == "interleaved")
        layout = "interleaved" if flag else "half"
    if family.uses("use_hf_rope") and settings.flag("use_hf_rope"):
        layout = "half"
    elif layout == "half" and settings.flag(TRADITIONAL):
        settings.note_ignored_key(f"MLX's {TRADITIONAL}", "pairs the halves")
        layout = "interleaved"
    for key in ("rope_interleave", "rope_interleaved", TRADITIONAL):
        settings.mark_used(key, layout == "interleaved")
    return layout


def note_last_channels(settings: Settings, rotary_dim: int, dim: int) -> None:
    where = f"the last {rotary_dim} of each head's {dim} channels"
    if rotary_dim < dim:
        settings.record.last_channels.add((rotary_dim, dim))
        settings.note_trait(f"rotates only {where}", f"the scheme applies to {where}")


def _note_softmax_factor(settings: Settings, scaling: Scaling | None) -> None:
    """Multi-head latent attention applies part of YaRN's attention factor to the softmax scale."""
    if isinstance(scaling, YaRN) and scaling.mscale_all_dim and scaling.factor > 1:
        growth = 0.1 * scaling.mscale_all_dim * math.log(scaling.factor) + 1
        if not settings.record.in_tower:
            settings.record.softmax_factor = growth * growth
        settings.note(f"mscale_all_dim also multiplies the softmax scale, by {growth * growth:.6g}")


def _parameters(settings: Settings, label: str) -> Settings | None:
    """The entries of rope_scaling and rope_parameters that apply to `label`; None for no RoPE."""
    family = settings.family
    old, new = settings.scope("rope_scaling"), settings.scope("rope_parameters")
    if old and new and old[1] and BASE in new[1] and not (BASE in old[1] or settings.has(BASE)):
        settings.assume(
            "value",
            "rope_scaling adds to rope_parameters; transformers keeps only rope_scaling, "
            "and so loses the base",
        )
    scopes: list[Scope] = []
    for prefix, given in filter(None, (old, new)):
        if any(isinstance(value, Mapping) for value in given.values()) or label in given:
            if label not in given and not family.layer_types:
                raise InvalidValueError(f"{prefix[:-1]} has no entry for {label} layers; add one")
            if label in given:
                own = Settings([(prefix, given)], Family(), settings.record).scope(label)
                if own is None:
                    return None
                scopes.append(own)
        elif family.rope is False:
            continue
        elif family.scaled and given:
            _check_flat(settings, prefix, given)
            scopes.append((prefix, given))
    if not scopes and family.rope is False:
        return None
    if not scopes and isinstance(family.rope, Mapping):
        name = family.rope.get("rope_type", "default")
        settings.note_default(f"its own rope_parameters ({name}) for {label} layers")
        scopes = [("", family.rope)]
    # `type` is an alias of `rope_type` within each scope. So a `type` in rope_scaling overrides a
    # `rope_type` in rope_parameters, which may only be the default.
    names = Family(family.name, keys={"rope_type": ("rope_type", "type")})
    return Settings(scopes, names, settings.record)


def _check_flat(settings: Settings, prefix: str, given: Mapping[str, Any]) -> None:
    """Note where transformers would ignore parameters that are not given by layer type."""
    family, name = settings.family, prefix[:-1].rpartition(".")[2]
    if family.by_type or name in family.dropped:
        settings.note_ignored_key(prefix[:-1], "needs an entry for each type of layer")
    elif "type" in family.dropped and "type" in given and "rope_type" not in given:
        settings.note_ignored_key(f"{prefix}type", "reads rope_type alone")
    if "defaults" in family.dropped and not (BASE in given or settings.has(BASE)):
        settings.assume(
            "value",
            f"the base and the rotary width are the defaults of {family.name}; transformers "
            f"disagrees: it drops those where there is a {name}",
        )


def _read_parameter(key: str, parameters: Settings, settings: Settings) -> float | None:
    """Read a number from the layer's own value, or else the parameters, or else the top level."""
    if not parameters.has(key) or settings.has(f"this_layer.{key}"):
        value = settings.number(f"this_layer.{key}")
        if not value:
            value = settings.number(key)
            # A family's default rope_parameters override top-level keys in transformers, but only
            # if the config has no parameters of its own.
            if not (isinstance(settings.family.rope, Mapping) and has_parameters(settings)):
                settings.check_dropped(key, _DEFAULT_BASE if key == BASE else 1)
    else:
        value = parameters.number(key)
    settings.mark_used(key, value)
    parameters.mark_used(key, value)
    return value


def _head_width(settings: Settings) -> int:
    if width := settings.integer("head_dim", high=_checks.MAX_WIDTH):
        return width
    hidden, heads = settings.need("hidden_size"), settings.need("num_attention_heads")
    if settings.family.uses("downsample_rate"):
        heads *= settings.need("downsample_rate")
    if heads > hidden:
        raise InvalidValueError(f"it has {heads:,} heads in a width of {hidden:,}; give head_dim")
    return hidden // heads


def _rotary_dim(dim: int, parameters: Settings, settings: Settings) -> int:
    """The number of channels of a head that are rotated."""
    family = settings.family
    has_fraction = family.uses(FRACTION) and (parameters.has(FRACTION) or settings.has(FRACTION))
    by_width = family.uses("rotary_dim") and not has_fraction and not settings.is_null("rotary_dim")
    if by_width and (rotary_dim := settings.integer("rotary_dim", high=dim)):
        return rotary_dim
    if not family.uses(FRACTION):
        parameters.mark_used(FRACTION, 1)
        settings.mark_used(FRACTION, 1)
        return dim
    fraction = _read_parameter(FRACTION, parameters, settings)
    if fraction is not None and not 0 < fraction <= 1:
        raise InvalidValueError(f"{FRACTION} must be above 0 and at most 1, got {fraction:g}")
    return dim if fraction is None else int(dim * fraction)


def _latent_width(settings: Settings, parameters: Settings, scaling: Scaling | None) -> int:
    """In multi-head latent attention, each head has a separate slice of channels for RoPE."""
    width = settings.need("qk_rope_head_dim", _checks.MAX_WIDTH)
    unrotated = settings.integer("qk_nope_head_dim", low=0) or 0
    note_last_channels(settings, width, unrotated + width)
    parameters.mark_used(FRACTION, width / (unrotated + width))
    _note_softmax_factor(settings, scaling)
    return width
