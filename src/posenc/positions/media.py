"""The positions of M-RoPE, for text among images and videos."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from posenc import _checks
from posenc._arrays import Array, ArrayLike, Result, adapter_of
from posenc._arrays.arguments import as_array, check_integers, move_to
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.positions.grids import count_blocks, grid_positions
from posenc.positions.sequences import real_tokens

# Times are computed in float32, which holds every integer up to this one.
_MAX_TIME = 2**24


class _Grid(NamedTuple):
    """An image or a video, measured in tokens. `label` names it in an error."""

    frames: int
    rows: int
    columns: int
    time_step: float
    label: str

    @property
    def tokens(self) -> int:
        return self.frames * self.rows * self.columns


# The grids that are yet to be placed, by the value of `is_media` that takes them. Those under
# None serve every value.
_Queues = dict[int | None, deque[_Grid]]


class _MisfitError(Exception):
    """The grids do not fit the tokens of a row."""


def positions_from_media(
    is_media: ArrayLike[Result],
    grids: ArrayLike[Any] | Mapping[int, ArrayLike[Any] | None] | None,
    *,
    mask: ArrayLike[Any] | None = None,
    merge: int = 1,
    time_steps: ArrayLike[Any] | Mapping[int, ArrayLike[Any] | None] | None = None,
) -> Result:
    """The (time, row, column) of each token of prompts with images and videos, for M-RoPE.

    These are the positions of Qwen2-VL, Qwen2.5-VL and Qwen3-VL. A counter c starts at 0 in each
    row. A text token is at (c, c, c) and adds 1 to it. The tokens of a grid are at
    c + (floor(frame × time step), row, column), and then c becomes their largest coordinate plus
    1. If text separates all the frames of a video, as Qwen3-VL's timestamps do, each frame counts
    as an image. The arguments are read on the host, so call this outside compiled code.

    Args:
        is_media: Shape (batch, length). It is 0 or False at text, and not zero at the tokens of
            images and videos, as a processor's `mm_token_type_ids` is.
        grids: The (frames, rows, columns) of each image and video before merging, in order of
            appearance, row after row; or None if there are none. Where each kind has its own
            array, give a dict from the values of `is_media` to those arrays, such as
            `{1: image_grid_thw, 2: video_grid_thw}`.
        mask: 1 or True for a token and 0 for padding, in the shape of `is_media`.
        merge: The side of the block of patches that becomes one token: `spatial_merge_size`.
        time_steps: The positions from one frame to the next: one number for each grid, or one for
            all. The default is 1. If `grids` is a dict, so is this, and it may leave kinds out.
            Qwen2.5-VL has `{2: tokens_per_second * second_per_grid_ts}`. As in that model, the
            product with the frame's number is rounded to float32 before the floor is taken.

    Returns:
        Integers of shape (batch, length, 3), in the library and on the device of `is_media`.
        Padding is at 0. The token after a prompt is at its row's largest coordinate plus 1.

    >>> positions_from_media([[0, 1, 1, 0]], [(1, 2, 4)], merge=2).tolist()
    [[[0, 0, 0], [1, 1, 1], [1, 1, 2], [3, 3, 3]]]
    """
    kinds = _read("is_media", is_media)
    if kinds.ndim != 2:
        raise InvalidValueError(
            f"is_media has shape {kinds.shape}, but must be (batch, length); for one prompt, give "
            "a batch of one"
        )
    if kinds.dtype != bool:
        check_integers(kinds, "is_media must be booleans or integers")
    real = np.ones(kinds.shape, bool) if mask is None else real_tokens(_read("mask", mask))
    if real.shape != kinds.shape:
        raise InvalidValueError(
            f"mask has shape {real.shape}, but is_media has shape {kinds.shape}; give one entry "
            "for each token"
        )
    merge = _checks.integer("merge", merge, 1)
    queues = _queues(grids, time_steps, merge)
    needed = sum(grid.tokens for queue in queues.values() for grid in queue)
    positions = np.zeros((*kinds.shape, 3), np.int64)
    try:
        for row, kept in enumerate(real):
            positions[row, kept] = _place(row, kinds[row, kept], np.flatnonzero(kept), queues)
        if left := [grid for queue in queues.values() for grid in queue]:
            raise _MisfitError(f"no row of is_media has tokens left for {left[0].label}")
    except _MisfitError as misfit:
        advice = _advice(int(np.count_nonzero(kinds[real])), needed, merge)
        raise InvalidValueError(f"{misfit}. {advice}") from None
    return move_to(adapter_of(is_media), positions, is_media)  # type: ignore[no-any-return]


def _read(name: str, value: Any) -> Array:
    array = as_array(name, value)
    adapter = adapter_of(array)
    if not adapter.is_concrete(array):
        raise InvalidTypeError(
            f"{name} is traced, but its values must be read; call positions_from_media outside "
            "the compiled function, and pass the positions in"
        )
    return adapter.to_numpy(array)


def _queues(grids: Any, time_steps: Any, merge: int) -> _Queues:
    if not isinstance(grids, Mapping):
        if isinstance(time_steps, Mapping):
            raise InvalidTypeError(
                "time_steps is a dict, but grids is not; give one step for each grid, or make both "
                "dicts"
            )
        return {None: _queue("", grids, time_steps, merge)}
    steps = {} if time_steps is None else time_steps
    if not isinstance(steps, Mapping) or not steps.keys() <= grids.keys():
        raise InvalidValueError(
            f"time_steps is {_checks.show(steps)}, but grids is a dict with the keys "
            f"{list(grids)}; give a dict with some of those keys, such as {{2: steps_of_videos}}"
        )
    kinds = [_checks.integer("each key of grids, a value of is_media,", kind) for kind in grids]
    return {kind: _queue(f"[{kind}]", grids[kind], steps.get(kind), merge) for kind in kinds}


def _queue(key: str, grids: Any, time_steps: Any, merge: int) -> deque[_Grid]:
    shapes = _read(f"grids{key}", [] if grids is None else grids)
    check_integers(shapes, f"grids{key} must be integers")
    if shapes.shape != (0,) and (shapes.shape[1:] != (3,) or (shapes < 1).any()):
        raise InvalidValueError(
            f"grids{key} is {_checks.show(shapes.tolist())}, but must hold a positive (frames, "
            "rows, columns) for each image and video, such as [(1, 16, 24)] for one image"
        )
    steps = _read(f"time_steps{key}", 1 if time_steps is None else time_steps)
    if steps.shape not in ((), (len(shapes),)):
        raise InvalidValueError(
            f"time_steps{key} has shape {steps.shape}, but grids{key} has shape {shapes.shape}; "
            "give one step for each grid, images included, or one number for all"
        )
    queue: deque[_Grid] = deque()
    steps = np.broadcast_to(steps, len(shapes)).tolist()
    for i, (shape, step) in enumerate(zip(shapes.tolist(), steps, strict=True)):
        if not 0 <= _checks.real(f"time_steps{key}[{i}]", step) * max(shape[0] - 1, 1) <= _MAX_TIME:
            raise InvalidValueError(
                f"time_steps{key}[{i}] is {step}, but the times of its {shape[0]:,} frames must "
                "lie from 0 to 2^24; give the number of positions from one frame to the next"
            )
        name = f"grids{key}[{i}]"
        sides = count_blocks(name, shape, merge)
        queue.append(_Grid(shape[0], *sides, step, f"{name} = {tuple(shape)}"))
    return queue


def _place(row: int, kinds: Array, indices: Array, queues: _Queues) -> Array:
    """The positions of a row's real tokens, which are at `indices`. It takes grids off `queues`."""
    positions, counter = np.empty((len(kinds), 3), np.int64), 0
    starts = np.flatnonzero(np.append(len(kinds) > 0, kinds[1:] != kinds[:-1]))
    lengths = np.diff(starts, append=len(kinds))
    for first, length in zip(starts.tolist(), lengths.tolist(), strict=True):
        kind = kinds[first].item()
        if not kind:
            pieces = [np.arange(length)[:, None]]
        else:
            name = f"row {row} of is_media has a run of {length:,} tokens of value {kind} from "
            name += f"index {indices[first]:,}"
            runs = lengths[(starts >= first) & (kinds[starts] == kind)]
            queue = queues.get(None, queues.get(kind, deque()))
            pieces = [_cells(grid) for grid in _take(name, runs, queue)]
        for piece in pieces:
            positions[first : first + len(piece)] = counter + piece
            first, counter = first + len(piece), counter + piece.max() + 1
    return positions


def _take(name: str, runs: Array, queue: deque[_Grid]) -> list[_Grid]:
    """The grids that fill a run. `runs` has its length, and those of its kind later in the row."""
    if queue:
        frames, frame = queue[0].frames, queue[0]._replace(frames=1)
        if np.count_nonzero(runs[:frames] == frame.tokens) == frames:  # Each has its own run.
            queue.popleft()
            queue.extendleft([frame] * frames)
    taken, count = [], 0
    while count < runs[0] and queue:
        taken.append(queue.popleft())
        count += taken[-1].tokens
    if not taken:
        raise _MisfitError(f"{name}, but no grid is left for it")
    if count != runs[0]:
        more = f", and {count:,} with the {len(taken) - 1:,} after it" if len(taken) > 1 else ""
        raise _MisfitError(f"{name}, but {taken[0].label} makes {taken[0].tokens:,}{more}")
    return taken


def _cells(grid: _Grid) -> Array:
    cells: Array = grid_positions((grid.frames, grid.rows, grid.columns))
    cells[:, 0] = np.floor(cells[:, 0].astype(np.float32) * np.float32(grid.time_step))
    return cells


def _advice(found: int, needed: int, merge: int) -> str:
    totals = f"The batch has {found:,} media tokens, and with merge={merge} grids makes {needed:,}"
    if found == needed:
        return (
            f"{totals}; list the grids in order of appearance, or give a dict by the values of "
            "is_media, such as {1: image_grid_thw, 2: video_grid_thw}"
        )
    advice = "give one grid for each image and video, mark only their tokens, and do not truncate"
    patches = needed * merge**2
    side = math.isqrt(patches // found) if found else 0
    if side and side**2 * found == patches:
        advice = f"pass merge={side} if that is the model's spatial_merge_size, or else {advice}"
    return f"{totals}; {advice}"
