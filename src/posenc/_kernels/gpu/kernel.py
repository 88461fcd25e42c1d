"""The GPU kernel, in Triton. It makes exact angles from integers, and applies them to a tile.

A tile is some tokens by some pairs or columns, in each of a few heads. Its tokens are counted
across the whole batch, so a decoding step fills it as well as a prompt does. Each thread makes the
angles of its own channels and uses them for every head of the tile.
"""

# Triton has no lists, so its tuples grow.
# mypy: disable-error-code="assignment"

import math

import triton
import triton.language as tl

from posenc._kernels import array
from posenc._kernels.gpu import plan

ADD, HALF = tl.constexpr(array.ADD), tl.constexpr(array.HALF)
INTERLEAVED = tl.constexpr(array.INTERLEAVED)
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
    token = run * form.tokens + tl.arange(0, form.tokens)[:, None]
    live = token < tokens
    at = (token // length).to(tl.int64), (token % length).to(tl.int64), live
    angles = a, b, start, strides[0:4]
    if group < q_groups:
        _tile(q, q_out, strides[4:12], group * form.heads, q_heads, block, at, angles, form)
    elif k is not None:
        first_head = (group - q_groups) * form.heads
        _tile(k, k_out, strides[12:20], first_head, k_heads, block, at, angles, form)


@triton.jit
def _tile(
    x: tl.tensor,
    out: tl.tensor,
    strides: tl.tuple,
    first_head: tl.tensor,
    heads: tl.tensor,
    block: tl.tensor,
    at: tl.tuple,
    angles: tl.tuple,
    form: tl.constexpr,
) -> None:
    """The heads are not an axis of an array, or Triton 3.9 would pass x through shared memory."""
    xs, outs, lives = (), (), ()
    for i in tl.static_range(tl.constexpr(form.heads)):
        xs += (x + _offsets(at, first_head + i, strides[0:3], form.align),)
        outs += (out + _offsets(at, first_head + i, strides[4:7], form.align),)
        lives += (tl.where(first_head + i < heads, at[2], False),)
    step, out_step = strides[3], strides[7]
    slot = _channels(block * form.block, form.block)
    if INTERLEAVED & form.operation:
        channel = _channels(2 * block * form.block, 2 * form.block)
        used = channel < 2 * form.slots
    else:
        channel, used = slot, slot < form.slots

    # Every head is loaded before any is stored, or each load would wait for the store before it.
    firsts, seconds = (), ()
    for i in tl.static_range(tl.constexpr(form.heads * (form.operation != FILL))):
        firsts += (tl.load(xs[i] + channel * step, lives[i] & used),)
        if HALF & form.operation:
            seconds += (tl.load(xs[i] + (channel + form.slots) * step, lives[i] & used),)
    cos, sin = _cos_sin(at, slot, angles, form)
    if INVERSE & form.operation:
        sin = -sin

    for i in tl.static_range(tl.constexpr(form.heads)):
        if form.operation == FILL:
            result = sin
        elif form.operation == ADD:
            result = firsts[i].to(tl.float32) + sin
        elif INTERLEAVED & form.operation:
            first, second = tl.split(tl.reshape(firsts[i], (form.tokens, form.block, 2)))
            first, second = _rotate(first, second, cos, sin)
            result = tl.reshape(tl.join(first, second), (form.tokens, 2 * form.block))
        else:
            result, second = _rotate(firsts[i], seconds[i], cos, sin)
            _store(outs[i] + (channel + form.slots) * out_step, second, lives[i] & used)
        _store(outs[i] + channel * out_step, result, lives[i] & used)

    if form.copies:
        blocks: tl.constexpr = (form.slots + form.block - 1) // form.block
        for done in range(0, form.copies, 2 * form.block * blocks):
            rest = _channels(2 * form.slots + done + 2 * block * form.block, 2 * form.block)
            inside, kept = rest < 2 * form.slots + form.copies, ()
            for i in tl.static_range(tl.constexpr(form.heads)):
                kept += (tl.load(xs[i] + rest * step, lives[i] & inside),)
            for i in tl.static_range(tl.constexpr(form.heads)):
                tl.store(outs[i] + rest * out_step, kept[i], lives[i] & inside)


@triton.jit
def _channels(first: tl.tensor, count: tl.constexpr) -> tl.tensor:
    return (first + tl.arange(0, count)[None, :]).to(tl.int64)


@triton.jit
def _offsets(at: tl.tuple, head: tl.tensor, strides: tl.tuple, align: tl.constexpr) -> tl.tensor:
    """Triton notices only multiples of 16. With `align`, other widths move in vectors too."""
    offsets = at[0] * (strides[0] // align) + at[1] * (strides[2] // align)
    return offsets * align + head.to(tl.int64) * (strides[1] // align * align)


@triton.jit
def _rotate(first: tl.tensor, second: tl.tensor, cos: tl.tensor, sin: tl.tensor) -> tl.tuple:
    first, second = first.to(tl.float32), second.to(tl.float32)
    return first * cos - second * sin, second * cos + first * sin


@triton.jit
def _cos_sin(at: tl.tuple, slot: tl.tensor, angles: tl.tuple, form: tl.constexpr) -> tl.tuple:
    """The cosine and the sine of each slot at each token, times the gain."""
    batch, token, live = at
    a, b, start, strides = angles
    offsets, used = batch * strides[0] + token * strides[2], slot < form.slots
    if form.words == 0:
        offsets += slot * strides[3]
        cos = tl.load(a + offsets, live & used).to(tl.float32)
        sin = tl.load(b + offsets, live & used).to(tl.float32)
    else:
        # The slots are the last columns of a row. For a rotation, those are its sines.
        # Loaded in the shape of x, the words reach the threads that hold their channels.
        words = tl.broadcast_to(b + (form.words - form.slots) + slot, (form.tokens, form.block))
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

    At every phase the error is below 1.2e-7, whether or not multiply-adds are fused. The
    device's own `sin` is not used, because its accuracy differs from one device to the next.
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
