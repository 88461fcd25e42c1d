"""The kernel indexes every shape and stride, including those that other kernels have got wrong."""

import numpy as np
import pytest
import torch
from frameworks import everything as e
from gpu.rotations import FAR, check, rotated, sample

import posenc
from posenc import RoPE

pytestmark = pytest.mark.usefixtures("only_the_kernel")
LAYOUTS = pytest.mark.parametrize("layout", ["half", "interleaved"])


@LAYOUTS
@pytest.mark.parametrize(
    ("dim", "rotary_dim", "heads", "dtype"),
    [
        (128, 128, (8, 2), torch.bfloat16),
        (2, 2, (1, 1), torch.float32),
        (72, 72, (5, 3), torch.float16),
        (80, 20, (3, 7), torch.float32),
        (97, 6, (2, 1), torch.bfloat16),
        (1000, 520, (1, 1), torch.float32),
    ],
)
def test_q_and_k_in_one_launch(layout, dim, rotary_dim, heads, dtype, device, launches):
    rope, at = RoPE(dim, rotary_dim=rotary_dim, layout=layout), torch.tensor(FAR, device=device)
    xs = tuple(
        sample(2, len(at), n, dim, device=device, dtype=dtype).transpose(1, 2) for n in heads
    )
    wanted = [rotated(x, rope, FAR) for x in xs]
    fresh = rope(xs, at)
    assert all(y is x for y, x in zip(rope(xs, at, out=xs), xs, strict=True))
    assert len(launches) == 2
    for results in (fresh, xs):
        for result, values in zip(results, wanted, strict=True):
            check(result, values)
            assert np.array_equal(e.as_float64(result)[..., rotary_dim:], values[..., rotary_dim:])


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5, 8), 0), ((3, 5, 8), 1), ((3, 5, 2, 8), 1), ((5, 3, 2, 8), 0), ((3, 2, 3, 5, 8), -2)],
)
def test_each_place_of_the_sequence(shape, axis, device):
    rope, x = RoPE(8), sample(*shape, device=device)
    check(rope(x, start=-2, seq_axis=axis), rotated(x, rope, range(-2, 3), axis))
    if len(shape) > 2:
        at = torch.tensor(FAR + FAR[:5], device=device).reshape(5, 3).T
        check(rope(x, at, seq_axis=axis), rotated(x, rope, at, axis))
        check(rope(x, at[:1], seq_axis=axis), rotated(x, rope, at[0], axis))


@LAYOUTS
def test_any_strides(layout, device):
    rope, x = RoPE(8, rotary_dim=6, layout=layout), sample(2, 6, 10, 19, device=device)
    views = [x[:, ::2, ::2, 3::2], x[..., :5, 1:9], x[:1, :1, :5, :8].expand(2, 3, 5, 8)]
    for view in [*views, x[..., :8, :5].mT]:
        wanted = rotated(view, rope, range(5))
        check(rope(view), wanted)
        out = torch.zeros(*view.shape[::-1], device=device).permute(3, 2, 1, 0)
        check(rope(view, out=out), wanted)


def test_a_view_that_is_less_aligned_than_one_before_it(device):
    """A launch that was compiled for aligned memory must not be used again."""
    rope, memory = RoPE(16), sample(100, device=device)
    for first in (0, 1, 4):
        x = memory[first : first + 96].view(2, 3, 16)
        check(rope(x), rotated(x, rope, range(3)))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.uint32])
def test_narrow_positions(dtype, device):
    limits, rope, x = torch.iinfo(dtype), RoPE(8), sample(3, 8, device=device)
    at = [limits.min, 1, limits.max]
    check(rope(x, torch.tensor(at, dtype=dtype, device=device)), rotated(x, rope, at))


def test_deepseeks_slice_of_a_head_in_place(device, launches):
    rope = RoPE(64, layout="interleaved")
    q, latent = (sample(1, 5, n, width, device=device) for n, width in ((6, 192), (1, 576)))
    wanted = [e.as_float64(whole) for whole in (q, latent)]
    for values in wanted:
        values[..., -64:] = rotated(values[..., -64:], rope, range(9, 14), 1)
    parts = q[..., -64:], latent[..., -64:]
    rope(parts, start=9, seq_axis=1, out=parts)
    assert len(launches) == 1
    check(q, wanted[0])
    check(latent, wanted[1])


@LAYOUTS
def test_packed_sequences_in_a_fused_projection_leave_the_next_head_alone(layout, device):
    """SGLang's kernel wrote past a width that is not a power of two."""
    rope, qkv = RoPE(24, layout=layout), sample(9, 5 + 2 + 2, 24, device=device)
    wanted = e.as_float64(qkv)
    wanted[:, :7] = rotated(qkv[:, :7], rope, [0, 1, 2, 3, 0, 1, 2, 0, 1], 0)
    at = posenc.positions_from_lengths(torch.tensor([4, 0, 3, 2], device=device), total=9)
    parts = qkv[:, :5], qkv[:, 5:7]
    rope(parts, at, seq_axis=0, out=parts)
    check(qkv, wanted)
    assert np.array_equal(e.as_float64(qkv)[:, 7:], wanted[:, 7:])


@LAYOUTS
def test_nothing_around_out_is_written(layout, device):
    """No side of this x fills a tile."""
    rope, x = RoPE(24, layout=layout), sample(3, 3, 5, 24, device=device)
    memory, inside = torch.full((4, 5, 9, 40), 7.0, device=device), np.s_[:3, :3, :5, :24]
    check(rope(x, out=memory[inside]), rotated(x, rope, range(5)))
    memory[inside] = 7
    assert (memory == 7).all()


def test_one_token_of_several_sequences(device):
    """MLX's kernel rotated only the first."""
    rope, x = RoPE(16), sample(len(FAR), 3, 1, 16, device=device)
    at = torch.tensor(FAR, device=device)
    check(rope(x, start=10**6), rotated(x, rope, [10**6]))
    check(rope(x, start=at), rotated(x, rope, at[:, None]))


@LAYOUTS
@pytest.mark.parametrize("batch", [(), (1,), (3,)])
def test_given_angles(layout, batch, device, launches):
    """Liger's kernel misread the angles of a batch."""
    rope, at = RoPE(16, rotary_dim=12, layout=layout), np.resize(FAR, (*batch, 7))
    cos, sin = torch.tensor(e.cos_sin(at, pairs=6), dtype=torch.float32, device=device)
    xs = tuple(sample(3, n, 7, 16, device=device, dtype=torch.bfloat16) for n in (5, 1))
    for x, result in zip(xs, rope.rotate(xs, cos, sin), strict=True):
        check(result, rotated(x, rope, at))
    assert len(launches) == 1


def test_there_is_no_table_to_run_past(device):
    """flash-attn's kernel leaves the tokens past its table as they are."""
    rope, x = RoPE(8), sample(1, 2, 4, 8, device=device)
    for start in (0, 2**20 - 2, 2**31 - 2, 2**32 - 2, 2**53 - 3, -(2**53)):
        check(rope(x, start=start), rotated(x, rope, range(start, start + 4)))


@pytest.mark.parametrize("axis", range(4), ids=["batch", "head", "token", "channel"])
def test_offsets_past_32_bits(axis, device):
    """Those of flash-attn and of Liger overflowed. Each stride here fits, but not twice it."""
    shape, strides = (3, 3, 3, 4), [36, 12, 4, 1]
    strides[axis] = 2**30 + 65
    # The operating system gives memory only to the few pages that are touched.
    size = shape[axis] * strides[axis] - strides[axis] + 200
    x = torch.empty(size, dtype=torch.float16, device=device).as_strided(shape, strides)
    x.copy_(sample(*shape, device=device))
    wanted = rotated(x, RoPE(4), range(1, 4))
    check(RoPE(4)(x, start=1), wanted)
    check(RoPE(4)(x, start=1, out=x), wanted)


def test_rows_into_any_out(device):
    encoding, at = posenc.Sinusoidal(8), np.reshape(FAR, (2, 5))
    wanted = e.expected(np.zeros((2, 5, 8)), at)["rows"]
    for out in (torch.zeros(2, 5, 8, device=device), torch.zeros(2, 8, 5, device=device).mT):
        assert encoding(torch.tensor(at, device=device), out=out) is out
        check(out, wanted)
    check(encoding(torch.tensor(FAR[3], device=device)), wanted[0, 3])
