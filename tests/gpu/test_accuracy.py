"""The kernel keeps the accuracy contract."""

import formulas
import numpy as np
import pytest
import torch
from frameworks import everything as e
from gpu.rotations import FAR, check, sample
from kernel.test_accuracy import INTEGERS, SCALINGS, SETTINGS, expected, near_multiples_of_pi

from posenc import Axes, RoPE, Sinusoidal
from posenc.scaling import YaRN

pytestmark = pytest.mark.usefixtures("only_the_kernel")


def within_contract(result, wanted):
    dtype = str(result.dtype).removeprefix("torch.")
    formulas.assert_within_contract(e.as_float64(result), wanted, dtype, native=False)


@pytest.mark.parametrize("name", SETTINGS)
def test_rows_tables_and_sums(name, device):
    encoding = Sinusoidal(**SETTINGS[name])
    rows = encoding(torch.tensor(INTEGERS, device=device))
    within_contract(rows, expected(name, INTEGERS))
    start = 2**53 - 40
    wanted = expected(name, tuple(range(start, start + 41)))
    within_contract(encoding.table(41, start=start, like=rows), wanted)
    x = sample(3, 41, encoding.dim, device=device)
    check(encoding.add(x, start=start), e.as_float64(x) + wanted.astype(float))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_once_to_the_nearest(dtype, device):
    at = torch.tensor(INTEGERS, device=device)
    within_contract(Sinusoidal(32)(at, dtype=dtype), expected("paper", INTEGERS))
    x = sample(1, 3, len(at), 32, device=device, dtype=dtype)
    # The two are compiled apart, so a multiply-add may be fused in one alone.
    assert (RoPE(32)(x, at) != RoPE(32)(x.float(), at).to(dtype)).float().mean() < 0.002


def test_a_scale_may_be_negative(device):
    wanted = formulas.sinusoidal(FAR, 6, scale=-0.3, offset=11)
    within_contract(Sinusoidal(6, scale=-0.3, offset=11)(torch.tensor(FAR, device=device)), wanted)


def test_positions_at_the_edges_of_the_quadrants(device):
    positions = [sign * p for p in near_multiples_of_pi() for sign in (1, -1)]
    result = Sinusoidal(2)(torch.tensor(positions, device=device))
    within_contract(result, formulas.sinusoidal(positions, 2))


def test_the_contract_over_a_quarter_of_a_million_values(device):
    """NumPy's float64 rows stand in for mpmath, against which tests/kernel holds them to 2^-51."""
    rng = np.random.default_rng(1)
    positions = rng.integers(-(2**53), 2**53, 2**11) >> rng.integers(0, 53, 2**11)
    encoding = Sinusoidal(128)
    rows = encoding(torch.tensor(positions, device=device))
    assert abs(e.as_float64(rows) - encoding(positions, dtype="float64")).max() <= 2**-22


def waves(rope, positions):
    """The cos and sin that a rotation used: the pair (1, 0) turns into them, with no rounding."""
    pairs = rope.dim // 2
    x = torch.zeros(len(positions), rope.dim, device=positions.device)
    x[:, :pairs] = 1
    return rope(x, positions).chunk(2, -1)


@pytest.mark.parametrize(("rule", "formula"), SCALINGS, ids=[type(s).__name__ for s, _ in SCALINGS])
def test_every_scaling(rule, formula, device):
    rope, at = RoPE(16, scaling=rule), torch.tensor(INTEGERS, device=device)
    truth = formulas.cos_sin(INTEGERS, [formula(w, i) for i, w in enumerate(formulas.ladder(16))])
    for result, wanted in zip((*waves(rope, at), *rope.cos_sin(at)), truth * 2, strict=True):
        within_contract(result, wanted)


def test_an_attention_factor_is_applied_once_and_not_by_rerotate(device):
    rope = RoPE(16, scaling=YaRN(4, original_length=4096, truncate=False))
    gain, at = 1 + formulas.mp.log(4) / 10, torch.tensor(FAR[:8], device=device)
    frequencies = [SCALINGS[4][1](w, i) for i, w in enumerate(formulas.ladder(16))]
    for result, wanted in zip(waves(rope, at), formulas.cos_sin(FAR[:8], frequencies), strict=True):
        assert abs(e.as_float64(result) - (gain * wanted).astype(float)).max() <= gain * 2**-22
    x = sample(2, 8, 16, device=device)
    for delta, moved in ((-3, [-3] * 8), (at, FAR[:8])):
        wanted = formulas.rotate(e.as_float64(x), *formulas.cos_sin(moved, frequencies), "half")
        check(rope.rerotate(x, delta), wanted)


def test_position_zero_changes_nothing(device):
    x = sample(1, 2, 1, 64, device=device)
    assert torch.equal(RoPE(64)(x), x)


@pytest.mark.parametrize(
    ("axes", "reads", "frequencies"),
    [
        ((1, 2, 3), [0, 1, 1, 2, 2, 2], [w for n in (2, 4, 6) for w in formulas.ladder(n)]),
        (Axes((1, 2, 3), kind="chunked"), [0, 1, 1, 2, 2, 2], formulas.ladder(12)),
        (Axes((3, 2, 1), kind="interleaved"), [0, 1, 2, 0, 1, 0], formulas.ladder(12)),
    ],
)
def test_several_axes(axes, reads, frequencies, device):
    cells = np.random.default_rng(0).choice(FAR, (2, 7, 3))
    turns = [
        formulas.cos_sin(cells[..., c].flat, [w]) for c, w in zip(reads, frequencies, strict=True)
    ]
    cos, sin = np.concatenate(turns, -1).reshape(2, 2, 1, 7, 6)
    # As transformers holds them, with the coordinates first.
    at = torch.tensor(cells, device=device).permute(2, 0, 1).contiguous().permute(1, 2, 0)
    x = sample(2, 3, 7, 12, device=device)
    check(RoPE(12, axes=axes)(x, at), formulas.rotate(e.as_float64(x), cos, sin, "half"))
    rows = Sinusoidal(12, axes=axes)(at)
    within_contract(rows, np.stack([sin, cos], -1).reshape(2, 7, 12))
