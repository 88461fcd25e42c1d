"""Differences between two models that lie outside their schemes."""

import math
from collections.abc import Iterator

from posenc.analysis.diff.findings import Difference
from posenc.checkpoints.model import ModelPositions

_SAME_MODEL = "check that both are the same model"
_MAX_LISTED = 8


def compare_models(a: ModelPositions, b: ModelPositions) -> Iterator[Difference]:
    if not math.isclose(a.softmax_factor, b.softmax_factor, rel_tol=1e-6):
        factors = f"{a.softmax_factor:.6g}, B by {b.softmax_factor:.6g}"
        yield Difference(
            "softmax_factor",
            f"A multiplies its softmax scale by {factors}",
            "give B's scaling the factor and the mscale_all_dim of A's",
        )
    if bool(a.schemes) != bool(b.schemes):
        return
    for has, lacks, one, other in (("A", "B", a, b), ("B", "A", b, a)):
        for in_tower, trait in sorted(one._traits - other._traits):
            # A text model is often converted without its vision tower.
            if other._others or not in_tower:
                owner = f"a tower of {has}" if in_tower else has
                yield Difference("trait", f"{owner} {trait}, and {lacks} does not", _SAME_MODEL)
    # Models with the same number of layers are compared layer by layer, in `pairing`.
    first, second = a.layers, b.layers
    if first and second and len(first) != len(second) and (None in first) != (None in second):
        cause = (
            f"A has no positions in {first.count(None)} of {len(first)} layers, B in "
            f"{second.count(None)} of {len(second)}"
        )
        yield Difference("layers", cause, _SAME_MODEL)


def cannot_tell(a: ModelPositions | None, b: ModelPositions | None) -> str | None:
    """The reason why two models may differ even if their schemes are equal, or None.

    An argument is None for a table or a preset.
    """
    unsure = [
        letter for letter, model in zip("AB", (a, b), strict=True) if model and not model.verified
    ]
    # A mechanism has a name and no settings, so only the configs can show that two are alike.
    named = [name for name in a.mechanisms if name in b.mechanisms] if a and b else []
    if unsure:
        who = "neither is verified" if unsure[1:] else f"{unsure[0]}'s reading is not verified"
    elif own := [name for name in named if "." not in name]:
        who = f"both use {' and '.join(own)}, whose settings posenc does not compare"
    else:
        return None
    if a is None or b is None:
        return who
    if a.model_type != b.model_type:
        first, second = ((model.model_type or "not named")[:100] for model in (a, b))
        return f"{who}, and A's family is {first} and B's is {second}"
    keys = sorted({path[:200] for path, _ in a._keys ^ b._keys})
    more = f" and {len(keys) - _MAX_LISTED:,} more" if keys[_MAX_LISTED:] else ""
    return f"{who}, and they differ in {', '.join(keys[:_MAX_LISTED])}{more}" if keys else None
