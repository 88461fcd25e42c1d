"""What `identify_rope` finds in the real functions of other libraries. docs/ports.md lists it."""

import importlib

import pytest

from posenc import RoPE, identify_rope, read_config
from posenc.scaling import Linear
from posenc.testing import assert_rope

torch = pytest.importorskip("torch")
FLOAT32, BFLOAT16 = torch.zeros(1), torch.zeros(1, dtype=torch.bfloat16)

SCALINGS = [
    {"rope_type": "default"},
    {"rope_type": "linear", "factor": 8.0},
    {"rope_type": "dynamic", "factor": 2.0},
    {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512},
    {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 1024,
    },
]


def of_transformers(family, prefix, apply="apply_rotary_pos_emb", cast=torch.float32, **settings):
    transformers = pytest.importorskip("transformers")
    module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
    config = getattr(transformers, f"{prefix}Config")(**settings)
    embedding = getattr(module, f"{prefix}RotaryEmbedding")(config).to(cast)
    return lambda x, p: getattr(module, apply)(x, x, *embedding(x, p[None]))[0], config


@pytest.mark.parametrize("scaling", SCALINGS, ids=lambda scaling: scaling["rope_type"])
def test_llama_is_what_its_config_says(scaling):
    settings = {"rope_parameters": scaling | {"rope_theta": 5e5}, "max_position_embeddings": 2048}
    function, config = of_transformers("llama", "Llama", **settings)
    match = identify_rope(function, 128, like=FLOAT32)
    assert (match.scheme, match.computed_in) == (read_config(config).only(), "float32")
    assert match.max_error < 0.02
    assert_rope(function, match.scheme, like=BFLOAT16)


def test_a_cast_of_a_transformers_model_rounds_its_frequencies():
    function, _ = of_transformers("llama", "Llama", cast=torch.bfloat16)
    match = identify_rope(function, 128, like=BFLOAT16)
    assert (match.scheme, match.computed_in) == (RoPE(128), "bfloat16")
    assert match.notes == ("the port rounds its frequencies to bfloat16",)


def test_deepseek_reorders_its_result_and_passes():
    function, config = of_transformers(
        "deepseek_v3", "DeepseekV3", "apply_rotary_pos_emb_interleave"
    )
    assert "reordered to the half layout" in identify_rope(function, 64, like=FLOAT32).notes[0]
    assert_rope(function, read_config(config).only(), like=FLOAT32)


def test_nanochat_turns_backward():
    function, _ = of_transformers("nanochat", "NanoChat")
    assert "opposite direction" in identify_rope(function, 128, like=FLOAT32).notes[0]


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize(("axis", "layout"), [(-1, "interleaved"), (-2, "half")])
def test_diffusers_has_two_settings_that_must_agree(repeats, axis, layout):
    embeddings = pytest.importorskip("diffusers.models.embeddings")

    def function(x, positions):
        tables = embeddings.get_1d_rotary_pos_embed(
            64, positions, use_real=True, repeat_interleave_real=repeats, ntk_factor=2.0
        )
        return embeddings.apply_rotary_emb(x, tables, use_real_unbind_dim=axis)

    match = identify_rope(function, 64, like=FLOAT32)
    if repeats == (layout == "interleaved"):
        assert match.scheme == RoPE(64, base=20000, layout=layout)
    else:
        assert match.scheme is None and "channels of a pair get different" in match.notes[0]


def test_rotary_embedding_torch_counts_positions_in_the_dtype_of_x():
    rotary = pytest.importorskip("rotary_embedding_torch").RotaryEmbedding

    def identify(like):
        module = rotary(32)
        rotate = module.rotate_queries_or_keys
        return identify_rope(lambda x, p: rotate(x, offset=int(p[0])), 64, like=like)

    exact, rounded = identify(FLOAT32), identify(BFLOAT16)
    assert exact.scheme == rounded.scheme == RoPE(64, layout="interleaved", rotary_dim=32)
    assert (exact.computed_in, rounded.computed_in) == ("float32", "bfloat16")
    assert "rounds its positions" in rounded.notes[0]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("layout", ["half", "interleaved"])
def test_mlx(layout, dtype):
    mx = pytest.importorskip("mlx.core")

    def function(x, positions):
        settings = {"traditional": layout == "interleaved", "base": 1e4, "scale": 0.25}
        return mx.fast.rope(x, 64, offset=int(positions[0]), **settings)

    match = identify_rope(function, 128, like=mx.zeros(1, getattr(mx, dtype)))
    assert match.scheme == RoPE(128, layout=layout, rotary_dim=64, scaling=Linear(4))
    assert match.computed_in in ("float32", None)
