"""The GPU kernel, in Triton. It makes exact angles from integers, and applies them to a tile.

A tile has three axes: tokens, heads, and the pairs or columns of one head. Its tokens are counted
across the whole batch, so a decoding step fills it as well as a prompt does. Each thread makes the
angles of its own channels and uses them for every head of the tile.
"""

import math

import triton
import triton.language as tl

from posenc._kernels import array
from posenc._kernels.gpu import plan

ADD, INTERLEAVED = tl.constexpr(array.ADD), tl.constexpr(array.INTERLEAVED)
INVERSE, FILL = tl.constexpr(array.INVERSE), tl.constexpr(plan.FILL)
_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
_RADIANS = tl.constexpr(math.tau / 2**34)


@triton.jit(do_not_specialize=["start", "tokens", "length", "q_heads", "k_heads"])
def apply(
    q: tl.tensor,
    q_out: tl.tensor,
    k: tl.tensor,
    k_out: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    start: tl.int64,
    strides: tl.tuple,
    tokens: tl.int32,
    length: tl.int32,
    q_heads: tl.int32,
    k_heads: tl.int32,
    form: tl.constexpr,
) -> None:
    """`a` and `b` are cos and sin, or else the positions (or None) and the words of plan.py.

    `strides` has (batch, head, token, channel) for `a`, q, q_out, k and k_out. k may be None.
    """
    blocks: tl.constexpr = (form.slots + form.block - 1) // form.block
    q_groups = (q_heads + form.heads - 1) // form.heads
    groups = q_groups + (k_heads + form.heads - 1) // form.heads
    # Neighbouring programs work on the same tokens, whose heads are usually adjacent in memory.
    program = tl.program_id(0)
    block, group, run = program % blocks, program // blocks % groups, program // blocks // groups
    token = run * form.tokens + tl.arange(0, form.tokens)[:, None, None]
    live = token < tokens
    at = (token // length).to(tl.int64), (token % length).to(tl.int64), live
    angles = a, b, start, strides[0:4]
    if group < q_groups:
        _tile(q, q_out, strides[4:12], group, q_heads, block, at, angles, form)
    elif k is not None:
        _tile(k, k_out, strides[12:20], group - q_groups, k_heads, block, at, angles, form)


@triton.jit
def _tile(
    x: tl.tensor,
    out: tl.tensor,
    strides: tl.tuple,
    group: tl.tensor,
    heads: tl.tensor,
    block: tl.tensor,
    at: tl.tuple,
    angles: tl.tuple,
    form: tl.constexpr,
) -> None:
    batch, token, live = at
    head = (group * form.heads + tl.arange(0, form.heads)[None, :, None]).to(tl.int64)
    live = live & (head < heads)
    x += _offsets(batch, head, token, strides[0:3], form.align)
    out += _offsets(batch, head, token, strides[4:7], form.align)
    step, out_step = strides[3], strides[7]
    slot = _channels(block * form.block, form.block)
    mask = live & (slot < form.slots)

    # x is asked for first, so that the angles are made while it is on its way.
    if form.operation == FILL:
        _store(out + slot * out_step, _cos_sin(at, slot, angles, form)[1], mask)
    elif form.operation == ADD:
        values = tl.load(x + slot * step, mask).to(tl.float32)
        _store(out + slot * out_step, values + _cos_sin(at, slot, angles, form)[1], mask)
    elif INTERLEAVED & form.operation:
        channel = _channels(2 * block * form.block, 2 * form.block)
        mask = live & (channel < 2 * form.slots)
        values = tl.load(x + channel * step, mask).to(tl.float32)
        first, second = tl.split(tl.reshape(values, (form.tokens, form.heads, form.block, 2)))
        first, second = _rotate(first, second, at, slot, angles, form)
        _store(out + channel * out_step, tl.reshape(tl.join(first, second), values.shape), mask)
    else:
        first = tl.load(x + slot * step, mask).to(tl.float32)
        second = tl.load(x + (slot + form.slots) * step, mask).to(tl.float32)
        first, second = _rotate(first, second, at, slot, angles, form)
        _store(out + slot * out_step, first, mask)
        _store(out + (slot + form.slots) * out_step, second, mask)

    if form.copies:
        blocks: tl.constexpr = (form.slots + form.block - 1) // form.block
        for done in range(0, form.copies, 2 * form.block * blocks):
            rest = _channels(2 * form.slots + done + 2 * block * form.block, 2 * form.block)
            kept = live & (rest < 2 * form.slots + form.copies)
            tl.store(out + rest * out_step, tl.load(x + rest * step, kept), kept)


@triton.jit
def _channels(first: tl.tensor, count: tl.constexpr) -> tl.tensor:
    return (first + tl.arange(0, count)[None, None, :]).to(tl.int64)


@triton.jit
def _offsets(
    batch: tl.tensor, head: tl.tensor, token: tl.tensor, strides: tl.tuple, align: tl.constexpr
) -> tl.tensor:
    """Triton notices only multiples of 16. With `align`, other widths move in vectors too."""
    offsets = batch * (strides[0] // align) + head * (strides[1] // align)
    return (offsets + token * (strides[2] // align)) * align


@triton.jit
def _rotate(
    first: tl.tensor,
    second: tl.tensor,
    at: tl.tuple,
    slot: tl.tensor,
    angles: tl.tuple,
    form: tl.constexpr,
) -> tl.tuple:
    cos, sin = _cos_sin(at, slot, angles, form)
    if INVERSE & form.operation:
        sin = -sin
    return first * cos - second * sin, second * cos + first * sin


@triton.jit
def _cos_sin(at: tl.tuple, slot: tl.tensor, angles: tl.tuple, form: tl.constexpr) -> tl.tuple:
    """The cosine and the sine of each slot at each token, times the gain."""
    batch, token, live = at
    a, b, start, strides = angles
    offsets, used = batch * strides[0] + token * strides[2], slot < form.slots
    if form.words == 0:
        # Loaded in three axes, they would make Triton lay x out afresh through shared memory.
        offsets = tl.reshape(offsets + slot * strides[3], (form.tokens, form.block))
        mask = tl.reshape(live & used, (form.tokens, form.block))
        cos = tl.load(a + offsets, mask).to(tl.float32)[:, None, :]
        sin = tl.load(b + offsets, mask).to(tl.float32)[:, None, :]
    else:
        # The slots are the last columns of a row. For a rotation, those are its sines.
        words = b + (form.words - form.slots) + slot
        if a is None:
            position = token + start
        else:
            position = tl.load(a + offsets, live).to(tl.int64)
            for axis in tl.static_range(1, tl.constexpr(form.axes)):
                offsets += strides[3]
                reads = tl.load(words + 4 * form.words, used) == axis
                position = tl.where(reads, tl.load(a + offsets, live).to(tl.int64), position)
        phase = _phase(position, words, used, form.words)
        if form.slots == form.words:
            phase += tl.load(words + 3 * form.words, used).to(tl.uint32)
        cos, sin = _evaluate(phase)
        gain = tl.load(b + 5 * form.words).to(tl.float32, bitcast=True)
        cos, sin = cos * gain, sin * gain
    return cos, sin


@triton.jit
def _phase(
    position: tl.tensor, words: tl.tensor, used: tl.tensor, stride: tl.constexpr
) -> tl.tensor:
    """Position × frequency, modulo one, in units of 2^−32 turns.

    Whole turns overflow and are gone with no error. The parts of the product below one unit are
    left out, which costs less than three units: 4.4e-9 radians.
    """
    high = tl.load(words, used).to(tl.uint32)
    middle = tl.load(words + stride, used).to(tl.uint32)
    low = tl.load(words + 2 * stride, used).to(tl.uint32)
    size = tl.abs(position)
    lower, upper = size.to(tl.uint32), (size >> 32).to(tl.uint32)
    phase = lower * high + tl.umulhi(lower, middle) + upper * middle + tl.umulhi(upper, low)
    return phase * tl.where(position < 0, -1, 1).to(tl.uint32)


@triton.jit
def _evaluate(phase: tl.tensor) -> tl.tuple:
    """cos and sin, from Taylor's series about the nearest quarter turn.

    The device's own `sin` is not used, because its accuracy differs from one to the next.
    """
    x = (phase << 2).to(tl.int32).to(tl.float32) * _RADIANS
    s = x * x
    sin = x + x * s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880))))
    cos = 1 + s * (-1 / 2 + s * (1 / 24 + s * (-1 / 720 + s * (1 / 40320 - s * (1 / 3628800)))))
    quarter = (phase + 2**29) >> 30
    is_odd = (quarter & 1) != 0
    cos, sin = tl.where(is_odd, -sin, cos), tl.where(is_odd, cos, sin)
    return tl.where(quarter > 1, -cos, cos), tl.where(quarter > 1, -sin, sin)


@triton.jit
def _store(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    if _INTERPRETED and pointers.dtype.element_ty == tl.bfloat16:
        # A GPU rounds to the nearest bfloat16, and the interpreter would truncate.
        bits = values.to(tl.uint32, bitcast=True)
        bits = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        values = bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)
    tl.store(pointers, values.to(pointers.dtype.element_ty), mask)
