"""Settings other than the defaults, for any config."""

import re

# These only repeat layers, or count what no position depends on.
_KEPT = re.compile(
    r".*(token|pad|bos|eos).*_(ids?|index)|.*(vocab|expert|dropout|_eps|label).*|return_dict"
    r"|output_.*|out_(indices|features)|stage_names|chunk_size_feed_forward|is_encoder_decoder"
)
_SIDES = re.compile(r".*(image|img|patch|window|sample)_size")
_DEPTH = re.compile(r"(num_|n_|\w*coder_)(hidden_|decoder_|single_)?(layers?|blocks)|depth")
_FACTORS = (3, 2, 5, 7)


def fewer_layers(settings):
    """The changes that leave two layers in each part."""
    depths = {k: v for k, v in settings.items() if _DEPTH.fullmatch(str(k)) and type(v) is int}
    fewer = {key: 2 for key, depth in depths.items() if depth > 2}
    for key, value in settings.items():
        if isinstance(value, dict) and (inner := fewer_layers(value)):
            fewer[key] = value | inner
        elif isinstance(value, list) and len(value) > 4 and len(value) in depths.values():
            fewer[key] = [value[0], value[-1]]
    return fewer


def variants(settings, used, source, build, *, flags_only=False):
    """Yield each change of `settings` that `build(changes)` accepts, with what it returns.

    Each key in `used`, which the reader looks at, is changed alone. The others change together,
    as they should make no difference. `source` is the model's code, which shows a key's words.
    """
    changeable = {k: v for k, v in settings.items() if k in used or not _KEPT.fullmatch(k)}
    flags = {key: not value for key, value in changeable.items() if isinstance(value, bool)}
    numbers = {key: _times(value, 2) for key, value in changeable.items()}
    numbers = {key: value for key, value in numbers.items() if value is not None}
    for group in (flags,) if flags_only else (flags, numbers):
        yield from _together({k: v for k, v in group.items() if k not in used}, build)
    if flags_only:
        return

    own = sorted(used & settings.keys())
    sizes = [key for key in own if key in numbers]
    choices = [{key: flags[key]} for key in own if key in flags]
    choices += [{key: word} for key in own for word in _words(key, source, settings[key])]
    changes = [{key: numbers[key]} for key in sizes]
    changes += [{key: 6} for key in own if settings[key] is None]
    changes += [{key: _oblong(settings[key])} for key in sizes if _SIDES.fullmatch(key)]
    for change in changes + choices:
        yield from _together(change, build)
    # A size may matter only to a scheme that is off by default.
    all_sizes = {key: _times(settings[key], _FACTORS[i % 4]) for i, key in enumerate(sizes)}
    for choice in choices:
        yield from _together(all_sizes, build, choice)


def _together(changes, build, fixed=None):
    """Where the changes do not build, try each half."""
    if not changes:
        return
    try:
        built = build(changes | (fixed or {}))
    except Exception:
        items, half = list(changes.items()), len(changes) // 2
        for part in (items[:half], items[half:]) if half else ():
            yield from _together(dict(part), build, fixed)
    else:
        yield changes | (fixed or {}), built


def _times(value, factor):
    """A number or a list of numbers, changed. Anything else gives None."""
    if isinstance(value, (list, tuple)):
        changed = [_times(item, factor) for item in value]
        return changed if changed and None not in changed else None
    return (value * factor or type(value)(factor)) if type(value) in (int, float) else None


def _oblong(size):
    side = size[0] if isinstance(size, (list, tuple)) else size
    return [side, 2 * side]


def _words(key, source, current):
    compared = re.findall(rf'\b{re.escape(key)} (?:==|!=|in|not in) (["\[({{][^:\n]*)', source)
    words = {word for text in compared for word in re.findall(r'"(\w+)"', text.split(" and ")[0])}
    return sorted(word for word in words if word != current)
