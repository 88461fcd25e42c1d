"""`identify_rotation`, and `inspect` and `diff` on the arrays that a port has saved."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from ports.ports import DTYPES, Port
from ports.sweep import rope_of

from posenc import PosencError, RoPE, from_dict, identify_rotation

SCALING = {"type": "llama3", "factor": 8, "length": 8192}
LLAMA = Port(64, base=5e5, scaling=SCALING)
CONFIG = {
    "model_type": "llama",
    "hidden_size": 256,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "max_position_embeddings": 131072,
    "rope_theta": 500000.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}


def rotated(port, positions, dtype="float32", heads=4):
    positions = np.asarray(positions)
    shape = (len(np.atleast_2d(positions)), heads, positions.shape[-1], port.dim)
    x = np.random.default_rng(0).normal(size=shape).astype(DTYPES[dtype])
    return x, port(x, positions[:, None] if positions.ndim == 2 else positions)


@pytest.fixture
def diff(cli, tmp_path):
    """Compare a config with a dump of these arrays."""

    def run(*flags, config=CONFIG, **arrays):
        (tmp_path / "config.json").write_text(json.dumps(config))
        np.savez(tmp_path / "dump.npz", **arrays)
        return cli("diff", tmp_path / "config.json", tmp_path / "dump.npz", *flags)

    return run


def blamed(result):
    return {one["setting"] for one in json.loads(result.out)["comparisons"][0]["differences"]}


def test_arrays_of_every_library(library):
    x, y = rotated(LLAMA, range(3, 40))
    match = identify_rotation(*map(library.array, (x, y, np.arange(3, 40))))
    assert (match.scheme, match.start, match.notes) == (rope_of(LLAMA), 0, ())


def test_each_row_of_a_batch_may_have_its_own_positions():
    positions = np.array([[0, 0, 0, *range(17)], [*range(8), *range(12)]])
    x, y = rotated(Port(), positions)
    assert identify_rotation(x, y, positions).scheme == RoPE(64)
    assert "(batch, length)" in identify_rotation(x, y).notes[0]


def test_the_sequence_may_be_another_axis():
    x, y = (array.swapaxes(1, 2) for array in rotated(Port(), range(20)))
    assert identify_rotation(x, y, seq_axis=1).scheme == RoPE(64)
    with pytest.raises(PosencError, match="pass seq_axis=1"):
        identify_rotation(x, y)


def test_vectors_of_ones_and_padding_of_zeros():
    x = np.ones((40, 64), np.float32) * (np.arange(40) < 30)[:, None].astype(np.float32)
    assert identify_rotation(x, Port()(x, np.arange(40))).scheme == RoPE(64)


def test_positions_that_are_not_given_count_from_zero():
    match = identify_rotation(*rotated(Port(), range(1000, 1064)))
    assert (match.scheme, match.start) == (RoPE(64), 1000)


def test_one_wrong_value_in_a_large_dump_is_found():
    x, y = rotated(Port(), range(1500), heads=16)
    y[0, 7, 1234, 5] += 0.01
    match = identify_rotation(x, y)
    assert match.scheme is None and "1 of 1,500 tokens, first at position 1,234" in match.notes[0]


def test_the_advice_for_too_few_positions_works(diff):
    x, y = rotated(LLAMA, range(8), "bfloat16")
    assert identify_rotation(x, y).scheme is None
    result = diff(before=x, after=y)
    assert result.code == 1 and "cannot tell" in result.out and "differs" not in result.out
    last = int(re.search(r"dump positions 0 to ([\d,]+)", result.out)[1].replace(",", ""))
    for port, code in ((LLAMA, 0), (replace(LLAMA, scaling={}), 1)):
        x, y = rotated(port, range(last + 1), "bfloat16")
        result = diff(before=x, after=y)
        assert result.code == code and "cannot tell" not in result.out


def test_one_token(diff):
    def run(port, position):
        x, y = rotated(port, [position], heads=1)
        return diff("--json", before=x, after=y, positions=[position])

    assert run(LLAMA, 777).code == 0
    assert blamed(run(replace(LLAMA, scaling={}), 777)) == {"scaling"}
    assert blamed(run(replace(LLAMA, base=31000.0), 777)) == {"angles"}
    assert "position 0" in json.loads(run(LLAMA, 0).out)["cannot_tell"]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda a: a[0],
        lambda a: a.swapaxes(1, 2),
        lambda a: a[0].swapaxes(0, 1),
        lambda a: a[0].swapaxes(0, 1).reshape(50, -1),
        lambda a: a.swapaxes(1, 2).reshape(1, 1, 50, -1),
        lambda a: np.asfortranarray(a.astype(">f8")),
    ],
)
@pytest.mark.parametrize("layout", ["half", "interleaved"])
def test_a_dump_as_engines_arrange_it(diff, arrange, layout):
    x, y = map(arrange, rotated(replace(LLAMA, layout=layout), range(50)))
    assert blamed(diff("--json", Before=x, AFTER=y)) == ({"layout"} if layout != "half" else set())


def test_what_an_arrangement_must_not_excuse(diff):
    x, y = (array.swapaxes(1, 2) for array in rotated(LLAMA, range(8), heads=100))
    result = diff(before=x, after=y)
    assert result.code == 1 and "may be that of the heads" in result.out
    for is_last in (True, False):
        x, y = rotated(replace(LLAMA, dim=256, width=64, last_channels=is_last), range(30), heads=1)
        assert "turn every head of 64" in diff(before=x, after=y, pos_emb=x).out


def test_a_window_far_from_zero():
    positions = np.arange(100_000, 100_256)
    match = identify_rotation(*rotated(Port(128, base=2e4), positions), positions)
    assert match.scheme == RoPE(128, base=2e4)
    match = identify_rotation(*rotated(LLAMA, positions[:8], "bfloat16"), positions[:8])
    assert match.scheme is None and "dump positions 0 to" in match.notes[0]


def test_two_tokens_with_tables_in_bfloat16(diff):
    for position in range(10, 30):
        x = rotated(LLAMA, [0, position], heads=1)[0]
        cos, sin = replace(LLAMA, products="bfloat16").cos_sin(np.array([0, position]))
        turned = (x[..., :32] + 1j * x[..., 32:]) * (cos.astype("f") + 1j * sin.astype("f"))
        y = np.concatenate([turned.real, turned.imag], -1)
        assert blamed(diff("--json", before=x, after=y, positions=[0, position])) == set()


def test_other_forms_of_tables(diff):
    cos, sin = LLAMA.cos_sin(np.arange(100))
    assert diff(cos=cos.T, sin=sin.T).code == 0
    assert diff(cos=np.tile(cos, 2), sin=np.concatenate([-sin, sin], 1)).code == 0
    assert diff(inv_freq=np.repeat(LLAMA.frequencies(), 2)).code == 0
    assert "nothing turns at position 0" in diff(cos=cos[:1], sin=sin[:1]).out


def test_a_reference_is_not_trusted_for_what_it_does_not_show(cli, tmp_path):
    x, y = rotated(replace(LLAMA, layout="interleaved", gain=1.2), range(50))
    np.savez(tmp_path / "a.npz", inv_freq=LLAMA.frequencies())
    np.savez(tmp_path / "b.npz", before=x, after=y)
    result = cli("diff", tmp_path / "a.npz", tmp_path / "b.npz")
    assert result.code == 0 and "not checked" in result.out


@pytest.mark.parametrize("repeat", [lambda a: a, lambda a: np.tile(a, (3, 1, 1, 2))])
def test_cos_and_sin_leave_the_layout_unchecked(diff, repeat):
    for port, code in ((LLAMA, 0), (replace(LLAMA, gain=1.2), 1)):
        cos, sin = map(repeat, port.cos_sin(np.arange(5, 60)))
        result = diff(cos=cos, sin=sin, positions=np.arange(5, 60))
        assert result.code == code and "the layout was not checked" in result.out
    assert "no rotation" in diff(cos=cos, sin=cos).out


def test_frequencies_alone(diff):
    result = diff(inv_freq=LLAMA.frequencies())
    assert result.code == 0 and re.search("the layout.* not checked", result.out)
    assert blamed(diff("--json", inv_freq=LLAMA.frequencies().astype("float16"))) == {"precision"}
    odd = LLAMA.frequencies() * (1 + (np.arange(32) == 9))
    assert "1 of 32 pairs differ, by no known rule; pair 9" in diff(inv_freq=odd).out


def test_a_model_that_turns_the_last_channels(diff):
    config = {"model_type": "deepseek_v3", "qk_rope_head_dim": 64, "qk_nope_head_dim": 128}
    config |= {"rope_theta": 10000, "rope_interleave": True}
    for is_last, causes in ((True, set()), (False, {"channels"})):
        x, y = rotated(Port(192, 64, "interleaved", last_channels=is_last), range(30))
        assert blamed(diff("--json", config=config, before=x, after=y)) == causes


def test_a_model_with_two_ropes_names_the_layers_of_the_one_that_matches(diff):
    config = {"model_type": "gemma3_text", "head_dim": 64, "num_hidden_layers": 12}
    config |= {"rope_theta": 1e6, "rope_local_base_freq": 1e4, "sliding_window_pattern": 6}
    x, y = rotated(Port(base=1e6), range(30))
    out = diff(config=config, before=x, after=y).out
    assert "full_attention, in layers 5, 11" in out and "sliding_attention, it has the wrong" in out


def test_a_short_dump_says_nothing_of_a_scaling_that_begins_later(diff):
    config = CONFIG | {"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}
    x, y = rotated(Port(base=5e5), range(30))
    result = diff(config=config | {"max_position_embeddings": 2048}, before=x, after=y)
    assert result.code == 1 and "dump positions 0 to 4,095" in result.out


def test_the_long_factors_of_longrope_in_a_short_sequence(diff):
    lists = {"short": [1.0] * 32, "long": [1 + i / 4 for i in range(32)]}
    scaling = {f"{key}_factor": lists[key] for key in lists} | {"attention_factor": 1.0}
    scaling |= {"rope_type": "longrope", "original_max_position_embeddings": 4096}
    x, y = rotated(Port(base=5e5, scaling={"type": "longrope", "length": 1, **lists}), range(30))
    result = diff(config=CONFIG | {"rope_scaling": scaling}, before=x, after=y)
    assert result.out.count("differs") == 1 and "frequencies of a long sequence" in result.out


def test_inspect_and_two_dumps_in_each_format(cli, tmp_path):
    torch, safetensors = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    for name, port in (("a.safetensors", LLAMA), ("b.pt", replace(LLAMA, offset=1))):
        x, y = (torch.tensor(array) for array in rotated(port, range(50)))
        save = torch.save if name == "b.pt" else safetensors.save_file
        save({"before": x, "after": y}, tmp_path / name)
        report = json.loads(cli("inspect", tmp_path / name, "--json").out)
        assert (from_dict(report["scheme"]), report["start"]) == (rope_of(LLAMA), port.offset)
        assert report["python"] in cli("inspect", tmp_path / name).out
    a, b = tmp_path / "a.safetensors", tmp_path / "b.pt"
    assert blamed(cli("diff", a, b, "--json")) == {"start"}
    assert "A has an offset" in cli("diff", b, tmp_path).out
    assert "cannot be the reference" in cli("diff", b, a).err
    assert "dump of a RoPE" in cli("diff", "whisper", a).err


def test_a_checkpoint_with_a_table_is_still_read_as_one(cli, tmp_path):
    table = np.concatenate(Port().cos_sin(np.arange(50))[::-1], 1)
    np.savez(tmp_path / "model.npz", pe=table, inv_freq=Port().frequencies())
    assert "pe: sinusoidal" in cli("inspect", tmp_path / "model.npz").out


@pytest.mark.parametrize("fault", [{"base": 5e5}, {"layout": "interleaved"}, {"slip": "table"}])
def test_rotated_queries_alone_get_advice_to_dump(cli, tmp_path, fault):
    for name, port in (("a.npy", Port()), ("b.npy", Port(**fault))):
        np.save(tmp_path / name, rotated(port, range(50))[1])
    out = cli("diff", tmp_path / "a.npy", tmp_path / "b.npy").out
    assert "before and after the rotation" in out and "copy A's" not in out


def test_bad_dumps_are_refused(diff):
    x, y = rotated(LLAMA, range(20))
    dumps = {
        "axes in the same order": {"before": x, "after": y.swapaxes(1, 2)},
        "must hold floats": {"before": x.astype(int), "after": y},
        "only zeros": {"before": x * 0, "after": y * 0},
        "does not fit the sequence": {"before": x, "after": y, "positions": np.arange(21)},
        "one coordinate": {"before": x, "after": y, "positions": np.ones((20, 3))},
        "finite numbers": {"before": x, "after": y, "positions": np.full(20, np.nan)},
        "more than one axis": {"cos": x, "sin": y},
        "give one axis": {"inv_freq": x},
        "names its arrays before and after": {"q": x, "rotated": y},
    }
    for words, arrays in dumps.items():
        result = diff(**arrays)
        assert result.code == 2 and words in result.err
    with pytest.raises(PosencError, match="holds the channels"):
        identify_rotation(x, y, seq_axis=-1)
