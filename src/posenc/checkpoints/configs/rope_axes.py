"""How a family divides the pairs of a RoPE among time, rows and columns."""

from dataclasses import replace
from typing import cast

from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.values import as_integer
from posenc.scaling import PerFrequency
from posenc.schemes.axes import Axes, Kind
from posenc.schemes.rope import RoPE

GRIDS = ("axial", "video", "staggered", "woven")


def with_axes(rope: RoPE, parameters: Settings, settings: Settings) -> RoPE:
    """Give `rope` its family's axes. templates.toml lists the kinds, under `axes`."""
    kind = settings.family.axes
    pairs = (rope.rotary_dim or rope.dim) // 2
    if kind is None:
        return rope
    if kind in GRIDS:
        return _on_grid(rope, kind, pairs, settings)
    if kind == "listed":
        widths = [as_integer(*item, low=2) for item in settings.items("axes_dims") or ()]
        return replace(rope, axes=Axes([width // 2 for width in widths]))
    if kind == "alternating":
        return replace(rope, axes=Axes((pairs - pairs // 2, pairs // 2), kind="interleaved"))

    stated = parameters.items("mrope_section")
    items = stated or settings.items("mrope_section")
    if not items:
        return rope
    sections = [as_integer(*item) for item in items]
    if kind == "stated":
        kind = "interleaved" if parameters.flag("mrope_interleaved") else "chunked"
    parameters.mark_used("mrope_interleaved", kind == "interleaved")
    try:
        return with_sections(rope, kind, sections, "mrope_section")
    except InvalidValueError as error:
        if stated:
            raise
        settings.note_not_understood(f"the positions of images, because the default {error}")
        return rope


def with_sections(rope: RoPE, kind: str, sections: list[int], key: str) -> RoPE:
    """Turn `rope` into an M-RoPE with these sections. `key` names them in error messages."""
    pairs = (rope.rotary_dim or rope.dim) // 2
    if kind == "interleaved" and len(sections) == 3:
        # Rows and columns take every third pair up to their sizes, and time takes the rest.
        rows, columns = (len(range(i, min(3 * sections[i], pairs), 3)) for i in (1, 2))
        return replace(rope, axes=Axes((pairs - rows - columns, rows, columns), kind="interleaved"))
    if sum(sections) != pairs or (kind == "time_last" and sections[:2] != sections[1::-1]):
        raise InvalidValueError(
            f"{key} {sections[:8]} does not share out the {pairs} rotated pairs; correct it, or "
            "the width of a head"
        )
    if kind == "time_last":
        grid = 2 * sections[0]
        coordinates = (1, 2) * sections[0] + (0,)
        axes = Axes((1,) * grid + (pairs - grid,), kind="chunked", coordinates=coordinates)
        return replace(rope, axes=axes)
    coordinates = tuple(i % 3 for i in range(len(sections)))
    return replace(rope, axes=Axes(sections, kind=cast(Kind, kind), coordinates=coordinates))


def _on_grid(rope: RoPE, kind: str, pairs: int, settings: Settings) -> RoPE:
    if rope.scaling is not None:
        raise InvalidValueError(f"{settings.family.name} takes no rope scaling; remove it")
    order = settings.family.coordinates
    if kind == "video":
        return replace(rope, rotary_dim=6 * (pairs // 3), axes=3)
    if pairs % 2:
        raise InvalidValueError(f"a head of {rope.dim} channels does not split between two axes")
    half, step = pairs // 2, rope.base ** (1 / pairs)
    if kind == "woven":
        # Pairs 2i and 2i + 1 have the same frequency, so each odd pair's is raised by one step.
        axes = Axes((half, half), kind="interleaved", coordinates=order)
        return replace(rope, axes=axes, scaling=PerFrequency((1.0, 1 / step) * half))
    staggered = PerFrequency((1.0,) * half + (step,) * half) if kind == "staggered" else None
    return replace(rope, axes=Axes((half, half), coordinates=order), scaling=staggered)
