"""Sinusoidal, learned, ALiBi and T5 families, against what transformers builds from a config."""

import sys

import numpy as np
import pytest
from configs.hollow import torch, transformers

from posenc import ALiBi, Learned, RoPE, Sinusoidal, read_config

pytestmark = pytest.mark.filterwarnings("ignore")

TABLES = (
    "position_embeddings",
    "embed_positions",
    "wpe",
    "positions_embed",
    "position_embedding",
    "position_embeds_layer",
)


def small(name, **settings):
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 9}
    config = transformers.CONFIG_MAPPING[name](**sizes | settings)
    return config, transformers.AutoModel.from_config(config).eval()


SEQ2SEQ = {"decoder_layers": 1, "decoder_attention_heads": 2, "pad_token_id": 1}
SEQ2SEQ |= {"encoder_ffn_dim": 4, "decoder_ffn_dim": 4, "decoder_start_token_id": 2}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bert", {}),
        ("roberta", {}),
        ("roberta", {"pad_token_id": 3}),
        ("gpt2", {}),
        ("opt", {"word_embed_proj_dim": 16}),
        ("bart", SEQ2SEQ),
    ],
)
def test_the_first_token_reads_the_row_of_the_offset(name, settings):
    config, model = small(name, **settings)
    encoder = model.encoder if name == "bart" else model
    encoder(torch.tensor([[5, 6]])).last_hidden_state[..., 0].sum().backward()
    table = next(p for n, p in encoder.named_parameters() if n[:-7].endswith(TABLES))
    offset = read_config(config).only().offset
    assert table.grad.any(1).nonzero().ravel().tolist() == [offset, offset + 1]


@pytest.mark.parametrize("name", ["marian", "pegasus", "m2m_100", "nllb-moe"])
def test_a_sinusoidal_encoder_adds_the_scheme(name):
    config, model = small(name, **SEQ2SEQ, num_experts=2)
    added = []
    model.encoder.embed_positions.register_forward_hook(lambda *call: added.append(call[-1]))
    model.encoder(torch.full((1, 20), 5))
    reading = read_config(config)
    assert list(reading.schemes) == ["encoder", "decoder"]
    np.testing.assert_allclose(reading.only().table(20), added[0].reshape(20, 16), atol=1e-5)


def test_whisper_has_sinusoids_and_then_a_table():
    config, model = small("whisper", **SEQ2SEQ, max_source_positions=30, max_target_positions=7)
    reading = read_config(config)
    assert reading.layers == ("encoder", "decoder")
    table = model.encoder.embed_positions.weight.detach()
    np.testing.assert_allclose(reading.schemes["encoder"].table(30), table, atol=1e-5)
    assert reading.schemes["decoder"] == Learned(*model.decoder.embed_positions.weight.shape)


def test_a_vision_table_need_not_be_square():
    config, model = small("vit", image_size=[32, 48], patch_size=16)
    assert read_config(config).only() == Learned(*model.embeddings.position_embeddings.shape[1:])


@pytest.mark.parametrize("name", ["bloom", "falcon", "mpt"])
def test_alibi_has_the_models_slopes(name):
    settings = {"falcon": {"alibi": True}}.get(name, {})
    config, model = small(name, hidden_size=12, num_attention_heads=6, **settings)
    if name == "mpt":
        bias = model.build_mpt_alibi_tensor(6, 2)
    else:
        code = sys.modules[type(model).__module__]
        bias = code.build_alibi_tensor(torch.ones(1, 2), 6, torch.float32)
    np.testing.assert_allclose(read_config(config).only().slopes, bias.diff().ravel(), rtol=1e-6)


@pytest.mark.parametrize("name", ["t5", "mt5"])
def test_t5_has_the_buckets_of_each_stack(name):
    keys = {"relative_attention_num_buckets": 12, "relative_attention_max_distance": 50}
    config, model = small(name, num_decoder_layers=2, d_ff=4, **keys)
    reading = read_config(config)
    assert reading.layers == ("encoder", "decoder", "decoder")
    for part in ("encoder", "decoder"):
        attention = getattr(model, part).block[0].layer[0].SelfAttention
        attention.relative_attention_bias.weight.data = torch.arange(12.0)[:, None]
        distances = np.arange(70) - np.arange(70)[:, None]
        theirs = attention.compute_bias(70, 70).detach()[0, 0]
        np.testing.assert_array_equal(reading.schemes[part](distances), theirs)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"model_type": "falcon", "alibi": False}, RoPE(64)),
        ({"model_type": "falcon", "alibi": "true"}, ALiBi(71)),
        ({"model_type": "mpt", "attn_config": {"alibi_bias_max": 16}}, ALiBi(16, max_bias=16)),
        ({"model_type": "distilbert", "sinusoidal_pos_embds": True}, Sinusoidal(768)),
        ({"architectures": ["GPT2LMHeadModel"], "n_head": 12}, Learned(1024, 768)),
    ],
)
def test_a_key_may_choose_the_kind(config, expected):
    assert read_config(config).only() == expected
