"""From `rope_type` and its parameters to a scaling, and the lengths that it spans."""

from collections.abc import Callable
from typing import Any

from posenc import _checks, scaling
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.settings import Settings

ORIGINAL = "original_max_position_embeddings"
LENGTH = "max_position_embeddings"
# The old and the new name of the dict that holds a scaling.
PARAMETERS = ("rope_scaling", "rope_parameters")

# Keys that only one scaling has.
_OWN_KEYS = {"low_freq_factor": "llama3", "long_factor": "longrope", "beta_fast": "yarn"}
_SYNONYMS = {"su": "longrope", "mrope": "default"}


def has_parameters(settings: Settings) -> bool:
    return any(map(settings.has, PARAMETERS))


def read_rope_type(parameters: Settings, settings: Settings) -> str:
    """The name of the scaling, which is "default" for none. An unknown one is an error."""
    spelled = parameters.word("rope_type") or parameters.word("type")
    if spelled is None:
        if told := next((name for key, name in _OWN_KEYS.items() if parameters.has(key)), None):
            place = parameters.scopes[0][0][:-1]
            settings.assume("value", f"{place} names no type, and its keys are those of {told}")
            return told
        if parameters.has("factor"):
            raise parameters.missing("rope_type")
        return "default"
    synonyms = {**_SYNONYMS, **settings.family.rope_types}
    name = synonyms.get(spelled, spelled)
    if name not in _READERS:
        raise InvalidValueError(
            f"{parameters.scopes[0][0]}rope_type is {_checks.show(spelled)}, a scaling that posenc "
            f"does not know; it knows {', '.join(_READERS)}"
        )
    for spelling in (name, *(old for old, new in synonyms.items() if new == name)):
        parameters.agree("type", spelling)
    return name


def read_scaling(name: str, parameters: Settings, settings: Settings) -> scaling.Scaling | None:
    """`parameters` holds the scaling's own keys, and `settings` those of the config around it."""
    if parameters.has("llama_4_scaling_beta") and settings.family.uses("llama_4_scaling_beta"):
        beta = parameters.number("llama_4_scaling_beta")
        gain = f"1 + {beta:g} ln(1 + floor(position / trained length))"
        settings.note_trait(
            f"multiplies its queries by {gain}", f"queries are also multiplied by {gain}"
        )
    parameters.agree(LENGTH, settings.integer(LENGTH))
    return _READERS[name](parameters, settings)


def read_lengths(
    rule: scaling.Scaling | None, parameters: Settings, settings: Settings
) -> tuple[int | None, int | None]:
    """The trained and the extended length."""
    length = settings.integer(LENGTH)
    if isinstance(rule, (scaling.YaRN, scaling.Llama3, scaling.LongRoPE, scaling.DynamicNTK)):
        trained, reach = rule.original_length, _times(rule.original_length, rule.factor)
        # YaRN is often switched on by adding the scaling alone, with the length left as it was.
        if length is None or length <= trained or isinstance(rule, scaling.YaRN):
            length = max(length or 0, reach)
        return trained, length if length > trained else None
    if not isinstance(rule, scaling.Linear) or rule.factor <= 1 or length is None:
        settings.agree(ORIGINAL, length)
        return length, None
    if original := parameters.integer(ORIGINAL) or settings.integer(ORIGINAL):
        settings.agree(ORIGINAL, original)
        return original, max(length, _times(original, rule.factor))
    if settings.family.uses("linear_extended_length"):
        return max(_times(length, 1 / rule.factor), 1), length
    settings.assume(
        "length",
        f"{settings.spelling(LENGTH)} ({length:,}) is the length before the linear "
        "scaling; some configs give the length after it",
    )
    return length, _times(length, rule.factor)


def _times(length: int, factor: float) -> int:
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
        parameters.agree(ORIGINAL, length)
        return length
    if length := parameters.integer(ORIGINAL):
        return length
    if length := settings.integer(LENGTH):
        settings.note_default(f"{ORIGINAL} = {LENGTH}")
        return length
    raise parameters.missing(ORIGINAL)


def _given(parameters: Settings, *keys: str) -> dict[str, Any]:
    return {key: value for key in keys if (value := parameters.number(key)) is not None}


def _stretch(parameters: Settings, settings: Settings, original: int) -> float:
    """The factor, which may be left to follow from the two lengths."""
    length = None if parameters.has("factor") else settings.integer(LENGTH)
    return length / original if length else _factor(parameters)


def _dynamic(parameters: Settings, settings: Settings) -> scaling.Scaling:
    if settings.family.uses("alpha") and (alpha := parameters.number("alpha")):
        return scaling.NTK(alpha)
    length = settings.need(LENGTH)
    parameters.agree(ORIGINAL, length)
    settings.agree(ORIGINAL, length)
    return scaling.DynamicNTK(_factor(parameters), original_length=length)


def _yarn(parameters: Settings, settings: Settings) -> scaling.Scaling:
    original = _original_length(parameters, settings)
    options = _given(parameters, "mscale", "mscale_all_dim", "attention_factor")
    options |= {key: n for key, n in _given(parameters, "beta_fast", "beta_slow").items() if n}
    if settings.family.uses("yarn_without_attention_factor"):
        options.setdefault("attention_factor", 1.0)
    truncate, family = parameters.flag("truncate") is not False, settings.family
    if not truncate and (family.by_type or family.label or "rope_parameters" in family.dropped):
        settings.disagree("truncate = false", "truncates wherever layer types have their own RoPE")
    return scaling.YaRN(
        _stretch(parameters, settings, original),
        original_length=original,
        truncate=truncate,
        **options,
    )


def _llama3(parameters: Settings, settings: Settings) -> scaling.Scaling:
    bounds = _given(parameters, "low_freq_factor", "high_freq_factor")
    if len(bounds) < 2:
        settings.assume("value", "Llama 3's bounds of 1 and 4, where the config gives none")
    original = _original_length(parameters, settings)
    return scaling.Llama3(_factor(parameters), original_length=original, **bounds)


def _longrope(parameters: Settings, settings: Settings) -> scaling.Scaling:
    short, long = parameters.numbers("short_factor"), parameters.numbers("long_factor")
    if short is None or long is None:
        raise parameters.missing("short_factor" if short is None else "long_factor")
    original = _original_length(parameters, settings)
    attention: Any = parameters.number("attention_factor")
    if settings.family.uses("short_mscale") and parameters.has("short_mscale"):
        attention = (parameters.number("short_mscale"), parameters.number("long_mscale"))
    factor = _stretch(parameters, settings, original)
    return scaling.LongRoPE(
        short, long, original_length=original, factor=factor, attention_factor=attention
    )


def _proportional(parameters: Settings, settings: Settings) -> scaling.Scaling:
    key = "partial_rotary_factor"
    fraction = parameters.number(key) if parameters.has(key) else settings.number(key)
    settings.agree(key, fraction)
    fraction = 1.0 if fraction is None else fraction
    return scaling.Proportional(fraction, **_given(parameters, "factor"))


_READERS: dict[str, Callable[[Settings, Settings], scaling.Scaling | None]] = {
    "default": lambda parameters, settings: None,
    "linear": lambda parameters, settings: scaling.Linear(_factor(parameters)),
    "dynamic": _dynamic,
    "yarn": _yarn,
    "llama3": _llama3,
    "longrope": _longrope,
    "proportional": _proportional,
}
