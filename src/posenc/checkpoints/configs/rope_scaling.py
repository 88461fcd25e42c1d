"""Reading a RoPE scaling, and the trained and extended lengths, from a config."""

from collections.abc import Callable
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.settings import Settings
from posenc.scaling import NTK, DynamicNTK, Linear, Llama3, LongRoPE, Proportional, Scaling, YaRN

ORIGINAL = "original_max_position_embeddings"
LENGTH = "max_position_embeddings"
# The old and the new name of the dict that holds a scaling.
PARAMETERS = ("rope_scaling", "rope_parameters")

# Keys that identify a scaling, because no other scaling has them.
_IDENTIFYING_KEYS = {"low_freq_factor": "llama3", "long_factor": "longrope", "beta_fast": "yarn"}
_SYNONYMS = {"su": "longrope", "mrope": "default"}


def has_parameters(settings: Settings) -> bool:
    return any(map(settings.has, PARAMETERS))


def read_rope_type(parameters: Settings, settings: Settings) -> str:
    """The name of the scaling, which is "default" for none. An unknown one is an error."""
    stated = parameters.word("rope_type") or parameters.word("type")
    if stated is None:
        if inferred := next(
            (name for key, name in _IDENTIFYING_KEYS.items() if parameters.has(key)), None
        ):
            place = parameters.scopes[0][0][:-1]
            settings.assume("value", f"{place} names no type, and its keys are those of {inferred}")
            return inferred
        if parameters.has("factor"):
            raise parameters.missing("rope_type")
        return "default"
    synonyms = {**_SYNONYMS, **settings.family.rope_types}
    name = synonyms.get(stated, stated)
    if name not in _READERS:
        raise InvalidValueError(
            f"{parameters.scopes[0][0]}rope_type is {_checks.show(stated)}, a scaling that posenc "
            f"does not know; it knows {', '.join(_READERS)}"
        )
    for spelling in (name, *(old for old, new in synonyms.items() if new == name)):
        parameters.mark_used("type", spelling)
    return name


def read_scaling(name: str, parameters: Settings, settings: Settings) -> Scaling | None:
    """Build the scaling `name` from its own keys, `parameters`, and the config's `settings`."""
    if parameters.has("llama_4_scaling_beta") and settings.family.uses("llama_4_scaling_beta"):
        beta = parameters.number("llama_4_scaling_beta")
        gain = f"1 + {beta:g} ln(1 + floor(position / trained length))"
        settings.note_trait(
            f"multiplies its queries by {gain}", f"queries are also multiplied by {gain}"
        )
    parameters.mark_used(LENGTH, settings.integer(LENGTH))
    return _READERS[name](parameters, settings)


def read_lengths(
    scaling: Scaling | None, parameters: Settings, settings: Settings
) -> tuple[int | None, int | None]:
    """Return the trained length, and the extended length or None if nothing is extended."""
    length = settings.integer(LENGTH)
    if isinstance(scaling, (YaRN, Llama3, LongRoPE, DynamicNTK)):
        trained, scaled = (
            scaling.original_length,
            _scaled_length(scaling.original_length, scaling.factor),
        )
        # YaRN is often switched on by adding the scaling alone, with the length left as it was.
        if length is None or length <= trained or isinstance(scaling, YaRN):
            length = max(length or 0, scaled)
        return trained, length if length > trained else None
    if not isinstance(scaling, Linear) or scaling.factor <= 1 or length is None:
        settings.mark_used(ORIGINAL, length)
        return length, None
    if original := parameters.integer(ORIGINAL) or settings.integer(ORIGINAL):
        settings.mark_used(ORIGINAL, original)
        return original, max(length, _scaled_length(original, scaling.factor))
    if settings.family.uses("linear_extended_length"):
        return max(_scaled_length(length, 1 / scaling.factor), 1), length
    settings.assume(
        "length",
        f"{settings.spelling(LENGTH)} ({length:,}) is the length before the linear "
        "scaling; some configs give the length after it",
    )
    return length, _scaled_length(length, scaling.factor)


def _scaled_length(length: int, factor: float) -> int:
    return round(min(length * factor, _checks.MAX_POSITION))


def _factor(parameters: Settings) -> float:
    factor = parameters.number("factor")
    if factor is None:
        raise parameters.missing("factor")
    return factor


def _original_length(parameters: Settings, settings: Settings) -> int:
    # As in transformers, the key at the top level wins over the one among the parameters.
    at_top = settings.has(ORIGINAL) or not parameters.has(ORIGINAL)
    if at_top and (length := settings.integer(ORIGINAL)):
        parameters.mark_used(ORIGINAL, length)
        return length
    if length := parameters.integer(ORIGINAL):
        return length
    if length := settings.integer(LENGTH):
        settings.note_default(f"{ORIGINAL} = {LENGTH}")
        return length
    raise parameters.missing(ORIGINAL)


def _given(parameters: Settings, *keys: str) -> dict[str, Any]:
    return {key: value for key in keys if (value := parameters.number(key)) is not None}


def _factor_or_ratio(parameters: Settings, settings: Settings, original: int) -> float:
    """The stated factor, or else the ratio of the config's length to the original one."""
    length = None if parameters.has("factor") else settings.integer(LENGTH)
    return length / original if length else _factor(parameters)


def _dynamic(parameters: Settings, settings: Settings) -> Scaling:
    if settings.family.uses("alpha") and (alpha := parameters.number("alpha")):
        return NTK(alpha)
    length = settings.need(LENGTH)
    parameters.mark_used(ORIGINAL, length)
    settings.mark_used(ORIGINAL, length)
    return DynamicNTK(_factor(parameters), original_length=length)


def _yarn(parameters: Settings, settings: Settings) -> Scaling:
    original = _original_length(parameters, settings)
    options = _given(parameters, "mscale", "mscale_all_dim", "attention_factor")
    options |= {key: n for key, n in _given(parameters, "beta_fast", "beta_slow").items() if n}
    if settings.family.uses("yarn_without_attention_factor"):
        options.setdefault("attention_factor", 1.0)
    truncate, family = parameters.flag("truncate") is not False, settings.family
    if not truncate and (family.by_type or family.label or "rope_parameters" in family.dropped):
        settings.note_ignored_key(
            "truncate = false", "truncates wherever layer types have their own RoPE"
        )
    return YaRN(
        _factor_or_ratio(parameters, settings, original),
        original_length=original,
        truncate=truncate,
        **options,
    )


def _llama3(parameters: Settings, settings: Settings) -> Scaling:
    bounds = _given(parameters, "low_freq_factor", "high_freq_factor")
    if len(bounds) < 2:
        settings.assume("value", "Llama 3's bounds of 1 and 4, where the config gives none")
    original = _original_length(parameters, settings)
    return Llama3(_factor(parameters), original_length=original, **bounds)


def _longrope(parameters: Settings, settings: Settings) -> Scaling:
    short, long = parameters.numbers("short_factor"), parameters.numbers("long_factor")
    if short is None or long is None:
        raise parameters.missing("short_factor" if short is None else "long_factor")
    original = _original_length(parameters, settings)
    attention: Any = parameters.number("attention_factor")
    if settings.family.uses("short_mscale") and parameters.has("short_mscale"):
        attention = (parameters.number("short_mscale"), parameters.number("long_mscale"))
    factor = _factor_or_ratio(parameters, settings, original)
    return LongRoPE(
        short, long, original_length=original, factor=factor, attention_factor=attention
    )


def _proportional(parameters: Settings, settings: Settings) -> Scaling:
    key = "partial_rotary_factor"
    fraction = parameters.number(key) if parameters.has(key) else settings.number(key)
    settings.mark_used(key, fraction)
    fraction = 1.0 if fraction is None else fraction
    return Proportional(fraction, **_given(parameters, "factor"))


_READERS: dict[str, Callable[[Settings, Settings], Scaling | None]] = {
    "default": lambda parameters, settings: None,
    "linear": lambda parameters, settings: Linear(_factor(parameters)),
    "dynamic": _dynamic,
    "yarn": _yarn,
    "llama3": _llama3,
    "longrope": _longrope,
    "proportional": _proportional,
}
