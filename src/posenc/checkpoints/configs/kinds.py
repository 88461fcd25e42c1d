"""Reading the schemes of a config's layers, for each kind of positional encoding."""

import math
from collections.abc import Callable, Mapping

from posenc import _checks, presets
from posenc.checkpoints.configs.dialects import with_scaling
from posenc.checkpoints.configs.families import describe_mechanism
from posenc.checkpoints.configs.formulas import evaluate, holding
from posenc.checkpoints.configs.layer_types import MAX_LAYERS, layer_count
from posenc.checkpoints.configs.rope_layers import read_rotary_stack
from posenc.checkpoints.configs.rope_scaling import LENGTH
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.configs.values import architecture, as_integer
from posenc.checkpoints.model import MAIN, AnyScheme
from posenc.schemes.alibi import ALiBi
from posenc.schemes.learned import Learned
from posenc.schemes.t5 import T5Buckets

# A scheme and its trained length.
_SchemeAndLength = tuple[AnyScheme, int | None]

# The endings of class names that build only half of an encoder-decoder model.
_SINGLE_STACK_CLASSES = {
    "EncoderModel": "encoder",
    "ForTokenClassification": "encoder",
    "ForAudioClassification": "encoder",
    "ForCausalLM": "decoder",
}
# The keys of parts for which the whole model builds only that half, whatever class they name.
_SINGLE_STACK_PARTS = {"text_encoder": "encoder", "decoder": "decoder"}


def read_stacks(settings: Settings) -> Stack:
    """Read the schemes of one config, without those of the configs nested in it."""
    settings = apply_switch(settings)
    family = settings.family
    if family.kind == "unknown":
        settings.record.keys_known = False
        return _not_understood(settings, str(family.note))
    note_family(settings)
    whole = Stack() if family.stacks else _read_stack(settings)
    for name in built_stacks(settings):
        whole += named_after(name, _read_stack(settings.of(family.changed(family.stacks[name]))))
    return with_formulas(settings, whole)


def with_formulas(settings: Settings, main: Stack) -> Stack:
    """Add the schemes and mechanisms that the family's row states to those that its kind gives."""
    family, stack = settings.family, _stated_schemes(settings)
    if family.kind == "formulas":
        _set_layers_and_length(settings, stack)
    mains = {*main.schemes.values(), stack.schemes.get(MAIN)} - {None}
    if (mains or family.kind != "formulas") and not settings.record.in_tower:
        settings.record.further |= set(stack.schemes.values()) - mains
    stack.mechanisms = holding(settings, family.mechanisms)
    for name in stack.mechanisms:
        settings.note_trait(describe_mechanism(name))
    return main + stack


def _stated_schemes(settings: Settings) -> Stack:
    """The value of each formula. Stages are numbered only if their schemes differ."""
    stack = Stack()
    for name, formula in settings.family.schemes.items():
        value = evaluate(settings, formula)
        listed = value if isinstance(value, list) else [value]
        stages = {i: scheme for i, scheme in enumerate(listed) if scheme}
        are_alike = len(set(stages.values())) == 1
        for i, scheme in stages.items():
            stack.add(name if are_alike else f"{name}_{i}", scheme, None)
    return stack


def _set_layers_and_length(settings: Settings, stack: Stack) -> None:
    """Give the row's layers and trained length to its first scheme."""
    family, first = settings.family, next(iter(stack.schemes), None)
    count = _checks.integer("the layers", evaluate(settings, family.layers), 0, MAX_LAYERS)
    stack.layers = [first] * count
    if length := evaluate(settings, family.length):
        stack.length = _checks.integer("the length", length, 1, _checks.MAX_POSITION)
    if first:
        # The size of a grid of distances is that of one window, not of the input.
        scheme = stack.schemes[first]
        rows = scheme._max_length if isinstance(scheme, Learned) else None
        stack.lengths[first] = (stack.length or rows, None)


def single_stack(settings: Settings) -> str | None:
    """Return "encoder" or "decoder" if the saved class builds only that half, or else None."""
    name = architecture(settings.scopes[0][1])
    return next((stack for end, stack in _SINGLE_STACK_CLASSES.items() if name.endswith(end)), None)


def built_stacks(settings: Settings) -> list[str]:
    """The names of the family's stacks (encoder, decoder) that the saved class builds."""
    key = settings.scopes[0][0].removesuffix(".").rpartition(".")[2]
    single = _SINGLE_STACK_PARTS.get(key) or single_stack(settings)
    return [single] if single and single in settings.family.stacks else list(settings.family.stacks)


def note_family(settings: Settings) -> None:
    """Record the notes and warnings in the family's row of the table."""
    family = settings.family
    if family.note:
        settings.note(f"{family.name} {family.note}")
    for key in family.inert:
        if (found := settings.stated(key)) and isinstance(found[1], Mapping):
            settings.record.use_all(f"{found[0]}.", found[1])
    for trait in holding(settings, family.trait):
        settings.note_trait(trait)
    for use in holding(settings, family.unsupported):
        settings.record.keys_known = False
        settings.note_not_understood(f"{family.name} {use}")
    if not family.tested and "family" not in settings.record.assumed:
        settings.mark_unverified(
            f"the rule for {family.name} is not tested against the code that runs it"
        )


def named_after(part: str, stack: Stack) -> Stack:
    """Name the schemes of `stack` after a part of the model, such as "encoder" or "vision"."""
    return stack.renamed(lambda name: part if name == MAIN else f"{part}.{name}")


def apply_switch(settings: Settings) -> Settings:
    """Apply the family's `switch`, which picks some of its fields by the value of a config key."""
    family = settings.family
    if family.switch is None:
        return settings
    key = family.switch["key"]
    value = settings.word(key) or "null"
    value = {"1": "true", "0": "false"}.get(value, value)
    case = family.switch["cases"].get(value, family.switch["cases"].get("*"))
    if case is None:
        case = {"kind": "unknown", "note": f"has {key} {_checks.show(value)}"}
    return apply_switch(settings.of(family.changed({"switch": None, **case})))


def _read_stack(settings: Settings) -> Stack:
    kind = settings.family.kind
    if kind == "formulas":
        return Stack()
    if kind == "rope":
        return read_rotary_stack(with_scaling(settings))
    if kind == "learned" and settings.has(LENGTH) and settings.integer(LENGTH) is None:
        return _not_understood(settings, "is given a table of no rows, and so has none")
    count = layer_count(settings) or 0
    if kind == "none":
        return Stack(layers=[None] * count, length=settings.integer(LENGTH))
    stack = Stack(layers=[MAIN] * count)
    stack.add(MAIN, *_READERS[kind](settings))
    return stack


def _not_understood(settings: Settings, why: str) -> Stack:
    obstacle = f"{settings.family.name} {why}"
    settings.note_not_understood(obstacle)
    return Stack(obstacle=obstacle)


def _offset(settings: Settings) -> int:
    offset = settings.family.offset
    if isinstance(offset, int):
        return offset
    return (settings.integer("pad_token_id", low=0) or 0) + 1


def _width(settings: Settings) -> int:
    own = settings.family.uses("embedding_size") and settings.integer("embedding_size")
    return own or settings.need("hidden_size", _checks.MAX_WIDTH)


def _learned(settings: Settings) -> _SchemeAndLength:
    rows, offset = settings.need(LENGTH) + settings.family.extra_rows, _offset(settings)
    return Learned(rows, _width(settings), offset), rows - offset


def _patches(settings: Settings) -> _SchemeAndLength:
    image, patch = (
        _height_and_width(settings, "image_size"),
        _height_and_width(settings, "patch_size"),
    )
    grid = [side // step for side, step in zip(image, patch, strict=True)]
    prefix = settings.family.extra_rows
    rows = f", after {prefix} for the tokens before them" if prefix else ""
    settings.note(
        f"{settings.family.name} has a row for each of {grid[0]} × {grid[1]} patches{rows}"
    )
    size = prefix + math.prod(grid)
    settings.record.traits.add((settings.record.in_tower, f"has {grid[0]} × {grid[1]} patches"))
    return Learned(size, _width(settings)), size


def _height_and_width(settings: Settings, key: str) -> list[int]:
    found = settings.stated(key)
    if found and isinstance(found[1], (list, tuple)) and len(found[1]) == 2:
        return [as_integer(found[0], side) for side in found[1]]
    return [settings.need(key)] * 2


def _sinusoidal(settings: Settings) -> _SchemeAndLength:
    preset = presets._BY_NAME[settings.family.preset]
    return preset(_width(settings), offset=_offset(settings)), settings.integer(LENGTH)


def _alibi(settings: Settings) -> _SchemeAndLength:
    bias = settings.number("alibi_bias_max") if settings.family.uses("alibi_bias_max") else None
    heads = settings.need("num_attention_heads", _checks.MAX_WIDTH)
    return ALiBi(heads) if bias is None else ALiBi(heads, max_bias=bias), settings.integer(LENGTH)


def _t5(settings: Settings) -> _SchemeAndLength:
    buckets = settings.need("relative_attention_num_buckets")
    distance = settings.need("relative_attention_max_distance")
    return T5Buckets(buckets, distance, settings.family.bidirectional), settings.integer(LENGTH)


_READERS: dict[str, Callable[[Settings], _SchemeAndLength]] = {
    "learned": _learned,
    "patches": _patches,
    "sinusoidal": _sinusoidal,
    "alibi": _alibi,
    "t5": _t5,
}
