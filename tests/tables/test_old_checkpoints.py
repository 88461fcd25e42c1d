import math
import re

import pytest
from tables.handmade import learned, table

import posenc

torch = pytest.importorskip("torch")

from posenc.torch import LearnedPositions, PositionalEncoding, RotaryEmbedding  # noqa: E402


def snippet(length, dim):
    angles = torch.arange(length)[:, None] * torch.exp(
        torch.arange(0, dim, 2) * (-math.log(10000.0) / dim)
    )
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Pasted(torch.nn.Module):
    def __init__(self, pe):
        super().__init__()
        self.register_buffer("pe", pe)

    def forward(self, x):
        return x + self.pe[:, : x.shape[1]]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(5000, 64), (1, 5000, 64), (5000, 1, 64)])
@pytest.mark.filterwarnings("error")
def test_the_old_buffer_loads(shape, dtype):
    module = PositionalEncoding(64, batch_first=shape[1] != 1)
    state = {"pe": snippet(5000, 64).reshape(shape).to(dtype)}
    result = module.load_state_dict(state, strict=True)
    assert (result.missing_keys, result.unexpected_keys) == ([], [])
    assert (list(state), module.state_dict()) == (["pe"], {})


@pytest.mark.parametrize(("shape", "batch_first"), [((50, 1, 8), True), ((1, 50, 8), False)])
def test_a_buffer_for_the_other_order_of_axes_loads_with_a_warning(shape, batch_first):
    module = PositionalEncoding(8, batch_first=batch_first)
    with pytest.warns(UserWarning, match=f"batch_first={not batch_first}"):
        module.load_state_dict({"pe": snippet(50, 8).reshape(shape)}, strict=True)


@pytest.mark.parametrize(("length", "dim"), [(1, 8), (2, 2), (100_000, 16), (512, 1024)])
def test_any_size_loads(length, dim):
    assert not PositionalEncoding(dim).load_state_dict({"pe": snippet(length, dim)}).unexpected_keys


def test_a_trained_model_keeps_its_outputs():
    torch.manual_seed(0)
    old = torch.nn.Sequential(Pasted(snippet(500, 32)[None]), torch.nn.Linear(32, 4))
    new = torch.nn.Sequential(PositionalEncoding(32), torch.nn.Linear(32, 4))
    new.load_state_dict(old.state_dict())
    x = torch.randn(2, 20, 32)
    torch.testing.assert_close(new(x), old(x))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"layout": "half", "endpoint": True}, "the whisper table"),
        ({"layout": "half"}, "the marian table"),
        ({"base": 1000.0}, "base=1000.0"),
        ({"base": 10100.0}, "base=10100.0"),
        ({"start": 1}, "from position 1"),
        ({"gain": 0.5}, "gain=0.5"),
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_another_convention_is_named_with_the_module_that_loads_it(settings, named, strict):
    values = torch.tensor(table(100, 32, **settings)).float()[None]
    model = torch.nn.ModuleDict({"pos": PositionalEncoding(32)})
    with pytest.raises(posenc.PosencError, match=rf"pos\.pe .*{named}") as caught:
        model.load_state_dict({"pos.pe": values}, strict=strict)
    advised = eval(re.search("build it as (.*)", str(caught.value))[1])
    advised.load_state_dict({"pe": values})
    torch.testing.assert_close(advised(torch.zeros(1, 100, 32)), values)


def changed(row, factor):
    values = table(5000, 32)
    values[row] *= factor
    return values


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (learned(100, 32), "is a learned table"),
        (table(100, 48), r"shape \(100, 48\), but this module has width 32"),
        (table(3000, 32, computed_in="float16"), "float16: rows repeat from 2,049"),
        (changed(0, 0), "zeros in row 0"),
        (changed(4321, 0.99), "first in row 4,321"),
        (changed(7, float("nan")), "nan at row 7"),
    ],
)
def test_a_table_that_would_change_the_model_is_an_error(values, cause):
    with pytest.raises(ValueError, match=cause):
        PositionalEncoding(32).load_state_dict({"pe": torch.tensor(values)})


def test_a_grid():
    rows, columns = torch.tensor(table(3, 8)), torch.tensor(table(5, 8))
    grid = torch.cat([rows[:, None].expand(3, 5, 8), columns.expand(3, 5, 8)], -1)
    PositionalEncoding(posenc.presets.detr(16)).load_state_dict({"pe": grid.reshape(1, 15, 16)})
    with pytest.raises(ValueError, match="the detr table"):
        PositionalEncoding(posenc.presets.mae(16)).load_state_dict({"pe": grid})


@pytest.mark.parametrize("name", ["encoding", "P", "weight", "pos_embedding"])
def test_a_buffer_of_any_name_is_checked_and_loaded(name):
    PositionalEncoding(8).load_state_dict({name: snippet(9, 8)[None]}, strict=True)
    with pytest.raises(ValueError, match=f"{name} is .*base=100.0"):
        wrong = torch.tensor(table(50, 8, base=100.0))
        PositionalEncoding(8).load_state_dict({name: wrong}, strict=False)


def test_other_keys_stay_unexpected():
    others = {"alpha": torch.ones(9, 8), "scale": torch.ones(1, 1, 8), "inner.pe": snippet(9, 8)}
    result = PositionalEncoding(8).load_state_dict({"pe": snippet(9, 8), **others}, strict=False)
    assert result.unexpected_keys == list(others)
    others = {
        "scale": torch.ones(4),
        "position_ids": torch.arange(9)[None],
        "inner.freqs": rates(8),
    }
    assert RotaryEmbedding(8).load_state_dict(others, strict=False).unexpected_keys == list(others)


def refusal(module, state_dict):
    with pytest.raises(posenc.PosencError) as caught:
        torch.nn.ModuleDict({"pos": module}).load_state_dict(state_dict, strict=False)
    return str(caught.value)


def follow_advice(module, state):
    """Run each piece of a refusal's advice, load strictly, and return the module that it built."""
    state = {f"pos.{name}": value for name, value in state.items()}
    advice = re.findall(r"(build it as|first run|move it with) ([^;]*)", refusal(module, state))
    assert advice
    built = None
    for verb, code in advice:
        state_dict, advised = dict(state), module
        if verb == "build it as":
            advised = built = eval(code)
        else:
            exec(code)
        torch.nn.ModuleDict({"pos": advised}).load_state_dict(state_dict, strict=True)
    return built


@pytest.mark.parametrize(
    "values",
    [
        learned(100, 32),
        learned(100, 48),
        table(100, 48),
        table(100, 32, layout="half", start=2),
        table(3000, 32, computed_in="float16"),
        changed(0, 0),
        changed(4321, 0.99),
    ],
    ids=["learned", "learned wider", "wider", "start", "half precision", "zeros", "one row"],
)
@pytest.mark.parametrize("batch_first", [True, False])
def test_the_advised_module_adds_the_old_table(values, batch_first):
    values = torch.tensor(values).float().unsqueeze(int(not batch_first))
    module = PositionalEncoding(32, dropout=0.25, batch_first=batch_first)
    built = follow_advice(module, {"encoding": values}).eval()
    assert built.dropout == 0.25
    torch.testing.assert_close(built(torch.zeros_like(values)), values)


def test_a_table_with_its_width_first_is_told_how_to_move_it():
    assert follow_advice(PositionalEncoding(8), {"pe": snippet(50, 8).T[None]}) is None


def test_learned_positions_do_not_choose_between_two_tables():
    state = {"rows": torch.ones(4, 8), "columns": torch.ones(4, 8)}
    assert LearnedPositions(4, 8).load_state_dict(state, strict=False).missing_keys == ["weight"]


def rates(dim, base=10000.0):
    return 1.0 / base ** (torch.arange(0, dim, 2).float() / dim)


def rotary_buffers(form, dim=64, base=10000.0):
    """The buffers that the usual rotary modules store."""
    angles = torch.outer(torch.arange(2048.0), rates(dim, base))
    doubled = torch.cat([angles, angles], -1)[None, None]
    return {
        "inv_freq": {"inv_freq": rates(dim, base)},
        "freqs": {"freqs": rates(dim, base)},
        "any name": {"omega": rates(dim, base)},
        "cached": {"cos_cached": doubled.cos(), "sin_cached": doubled.sin()},
        "one for each pair": {"freqs_cos": angles.cos(), "freqs_sin": angles.sin()},
        "complex": {"freqs_cis": torch.polar(torch.ones_like(angles), angles)},
        "stacked": {"cache": torch.stack([angles.cos(), angles.sin()], -1)},
        "angles": {"emb": doubled},
    }[form]


FORMS = [
    "inv_freq",
    "freqs",
    "any name",
    "cached",
    "one for each pair",
    "complex",
    "stacked",
    "angles",
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.filterwarnings("error")
def test_rotary_buffers_load(form, dtype):
    state = {k: v if v.is_complex() else v.to(dtype) for k, v in rotary_buffers(form).items()}
    assert not RotaryEmbedding(64).load_state_dict(state, strict=False).unexpected_keys


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dim", "base"), [(64, 500000.0), (64, 10100.0), (32, 10000.0)])
@pytest.mark.filterwarnings("error")
def test_another_base_or_width_is_named_with_the_module_that_loads_it(form, dim, base):
    built = follow_advice(RotaryEmbedding(64, seq_axis=1), rotary_buffers(form, dim, base))
    assert (built.scheme, built.seq_axis) == (posenc.RoPE(64, base=base, rotary_dim=dim), 1)


def test_a_table_for_each_channel_tells_the_layout():
    interleaved = RotaryEmbedding(posenc.RoPE(64, layout="interleaved"))
    assert follow_advice(interleaved, rotary_buffers("cached")).scheme.layout == "half"


def test_scaled_frequencies_need_their_scaling_and_unscaled_ones_may_be_extended():
    scaled, state = posenc.RoPE(64, scaling=posenc.scaling.Linear(4)), {"inv_freq": rates(64) / 4}
    RotaryEmbedding(scaled).load_state_dict(state, strict=True)
    RotaryEmbedding(scaled).load_state_dict({"inv_freq": rates(64)}, strict=True)
    assert follow_advice(RotaryEmbedding(64), state) is None
    assert follow_advice(RotaryEmbedding(64), {"freqs": rates(64) * math.nan}) is None


def test_checkpoints_of_the_peers_load():
    rotary = pytest.importorskip("rotary_embedding_torch")
    encodings = pytest.importorskip("positional_encodings.torch_encodings")
    RotaryEmbedding(64).load_state_dict(rotary.RotaryEmbedding(64).state_dict())
    assert follow_advice(RotaryEmbedding(64), rotary.RotaryEmbedding(64, theta=500).state_dict())
    PositionalEncoding(64).load_state_dict(encodings.PositionalEncoding1D(64).state_dict())
    grid = PositionalEncoding(posenc.Sinusoidal(64, axes=2))
    grid.load_state_dict(encodings.PositionalEncoding2D(64).state_dict())
    assert follow_advice(PositionalEncoding(64), {"inv_freq": rates(64, 500.0)}).scheme.base == 500


def test_a_subclass_keeps_its_own_table():
    module = PositionalEncoding(8)
    module.register_buffer("pe", torch.zeros(4, 8))
    module.load_state_dict({"pe": torch.ones(4, 8)})
    assert module.pe.sum() == 32


def test_a_table_without_values_is_checked_by_shape():
    PositionalEncoding(8).load_state_dict({"pe": torch.empty(9, 8, device="meta")}, assign=True)
    with pytest.raises(ValueError, match="width 4"):
        PositionalEncoding(4).load_state_dict({"pe": torch.empty(9, 8, device="meta")})
