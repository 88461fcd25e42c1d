"""Bad input gets an error of ours that names the argument and the value."""

import numpy as np
import pytest

import posenc
from posenc import ALiBi, Axes, Learned, PosencError, RoPE, Sinusoidal, T5Buckets, scaling

ENC, ROPE = Sinusoidal(128), RoPE(128)


def refused(kind, message, function, *arguments):
    with pytest.raises(kind, match=message) as caught:
        function(*arguments)
    assert isinstance(caught.value, PosencError)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: Sinusoidal(0), ValueError, "dim must be at least 1, got 0"),
        (lambda: Sinusoidal(-4), ValueError, "dim .* -4"),
        (lambda: Sinusoidal(2**20 + 1), ValueError, "dim must be at most 1,048,576"),
        (lambda: Sinusoidal(4.0), TypeError, "dim must be an integer, got 4.0"),
        (lambda: Sinusoidal(True), TypeError, "dim .* True"),
        (lambda: Sinusoidal(4, base=0), ValueError, "base must be positive, got 0"),
        (lambda: Sinusoidal(4, base=-1.0), ValueError, "base .* -1.0"),
        (lambda: Sinusoidal(4, base=np.inf), ValueError, "base must be finite, got inf"),
        (lambda: Sinusoidal(4, base=np.nan), ValueError, "base .* nan"),
        (lambda: Sinusoidal(4, base="1e4"), TypeError, "base must be a number"),
        (lambda: Sinusoidal(4, layout="split"), ValueError, "'interleaved', 'half'; got 'split'"),
        (lambda: Sinusoidal(4, odd="zero"), ValueError, "odd must be one of"),
        (lambda: Sinusoidal(4, endpoint="no"), TypeError, "endpoint must be True or False"),
        (lambda: Sinusoidal(4, offset=2**53 + 1), ValueError, "offset"),
        (lambda: Sinusoidal(4, scale=1e30).table(1), ValueError, "highest frequency"),
        (lambda: Sinusoidal(10, axes=2), ValueError, "dim 10 does not split into 2"),
        (lambda: Sinusoidal(8, axes=(4, 4)), ValueError, "pairs, not channels"),
        (lambda: Sinusoidal(8, axes=2).table(3), ValueError, "has 2 axes"),
        (lambda: Sinusoidal(8, axes=2)([[1, 2, 3]]), ValueError, "2 coordinates"),
        (lambda: Sinusoidal(5).shift(1), ValueError, "without its partner"),
        (lambda: posenc.positional_encoding(-1, 4), ValueError, "length .* -1"),
        (lambda: posenc.positional_encoding(4, 0), ValueError, "d_model .* 0"),
        (lambda: posenc.positional_encoding(4, 4, n=0), ValueError, "n must be positive"),
        (lambda: ENC.table(-1), ValueError, "size .* -1"),
        (lambda: ENC.table(2.5), TypeError, "size .* 2.5"),
        (lambda: ENC.table(True), TypeError, "size .* True"),
        (lambda: ENC.table((2, 3)), ValueError, "axes=2"),
        (lambda: ENC.table(10**12), MemoryError, r"\(1000000000000, 128\) needs 512,000 GB"),
        (lambda: ENC.table(10**30), ValueError, r"2\^53"),
        (lambda: ENC.table(2, start=2**53), ValueError, r"2\^53.*9007199254740993"),
        (lambda: ENC.table(2, start=0.5), TypeError, "start .* 0.5"),
        (lambda: ENC.table(2, dtype="int32"), TypeError, "dtype"),
        (lambda: ENC.table(2, dtype=[]), TypeError, "dtype"),
        (lambda: ENC.table(2, like="cpu"), TypeError, "like .* 'cpu'"),
        (lambda: ENC([2**53 + 1]), ValueError, r"2\^53"),
        (lambda: ENC([-1, 2**63]), ValueError, r"2\^53"),
        (lambda: ENC(np.array([2**63], np.uint64)), ValueError, r"2\^53"),
        (lambda: ENC([1e300]), ValueError, r"2\^53"),
        (lambda: ENC([True]), TypeError, "positions_from_mask"),
        (lambda: ENC([1j]), TypeError, "complex"),
        (lambda: ENC("12"), TypeError, "positions .* '12'"),
        (lambda: ENC(None), TypeError, "positions .* None"),
        (lambda: ENC([[1], [1, 2]]), ValueError, "regular array"),
        (lambda: ENC(np.broadcast_to(0, 10**12)), MemoryError, "GB"),
        (lambda: ENC.add(np.broadcast_to(0.0, (10**12, 128))), MemoryError, "GB"),
        (lambda: ROPE(np.broadcast_to(0.0, (10**12, 128))), MemoryError, "GB"),
        (lambda: RoPE(5), ValueError, "dim is 5, but channels turn in pairs"),
        (lambda: RoPE(8, rotary_dim=10), ValueError, "rotary_dim is 10"),
        (lambda: RoPE(8, scaling={"factor": 2}), TypeError, "read_config"),
        (lambda: RoPE(8, scaling=scaling.PerFrequency([1])), ValueError, "1 entries.*4 pairs"),
        (lambda: RoPE(8, axes=2)(np.zeros((3, 8))), ValueError, "grid_positions"),
        (lambda: ROPE(()), ValueError, "empty tuple"),
        (lambda: scaling.Linear(0), ValueError, "factor must be positive"),
        (lambda: Axes((2, 2), kind="mixed"), ValueError, "kind"),
        (lambda: ALiBi(0), ValueError, "num_heads"),
        (lambda: ALiBi(8).bias(10**7), MemoryError, "GB"),
        (lambda: T5Buckets(32, 4), ValueError, "max_distance"),
        (lambda: T5Buckets()([0.5]), TypeError, "integer distances"),
        (lambda: Learned(4, 8, offset=4), ValueError, "offset"),
        (lambda: posenc.positions_from_mask([0, 7]), ValueError, "got 7"),
        (lambda: posenc.positions_from_lengths([3, -1]), ValueError, "-1"),
        (lambda: posenc.grid_positions((10**7, 10**7)), MemoryError, "GB"),
    ],
)
def test_arguments(kernel, call, kind, message):
    refused(kind, message, call)


@pytest.mark.parametrize("apply", [ENC.add, ROPE], ids=["add", "rope"])
@pytest.mark.parametrize(
    ("shape", "dtype", "options", "kind", "message"),
    [
        ((2, 10, 96), "float32", {}, ValueError, r"\(2, 10, 96\).*width 128"),
        ((2, 10, 1), "float32", {}, ValueError, r"\(2, 10, 1\).*width 128"),
        ((2, 10, 256), "float32", {}, ValueError, r"\(2, 10, 256\).*width 128"),
        ((2, 10, 128), "int32", {}, TypeError, "not token ids"),
        ((2, 10, 128), "uint16", {}, TypeError, "not token ids"),
        ((128,), "float32", {}, ValueError, "sequence axis"),
        ((3, 128), "float32", {"seq_axis": -1}, ValueError, "seq_axis is -1"),
        ((3, 128), "float32", {"seq_axis": -3}, ValueError, "seq_axis is -3"),
        ((3, 128), "float32", {"seq_axis": True}, TypeError, "seq_axis"),
        ((3, 128), "float32", {"positions": np.arange(1)}, ValueError, r"give shape \(3,\)"),
        ((2, 3, 128), "float32", {"positions": np.zeros((3, 3))}, ValueError, r"\(2, 3\)"),
        ((3, 128), "float32", {"positions": np.arange(3), "start": 1}, ValueError, "both"),
        ((3, 128), "float32", {"start": 1.5}, TypeError, "fractional"),
    ],
)
def test_x(library, apply, shape, dtype, options, kind, message):
    refused(kind, message, lambda: apply(library.array(np.zeros(shape, dtype)), **options))


def test_queries_and_keys_of_different_lengths(library):
    q, k = (library.array(np.zeros((length, 128), np.float32)) for length in (1, 5))
    refused(ValueError, r"\(1, 128\) and \(5, 128\)", ROPE, (q, k))


def test_queries_and_keys_that_are_not_one_tuple(library):
    q = library.array(np.zeros((1, 2, 3, 128), np.float32))
    refused(ValueError, r"rope\(\(q, k\)\)", ROPE, q, q)
    refused(TypeError, "pass a tuple", ROPE, [q, q])


def test_angles_repeated_to_the_full_width_are_refused(library):
    x = library.array(np.zeros((3, 128), np.float32))
    refused(ValueError, "each of the 64 pairs", ROPE.rotate, x, x, x)
    refused(ValueError, r"cannot go with x of shape \(3, 128\)", ROPE.rotate, x, *ROPE.cos_sin([0]))
