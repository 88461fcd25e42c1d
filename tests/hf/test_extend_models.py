"""`posenc.hf.extend` on loaded models: each must equal the one that transformers loads afresh."""

import pytest
from hf.tiny import TRAINED, needs, output, tiny_model, tokens, torch

import posenc
from posenc.hf import extend, patch

pytestmark = pytest.mark.filterwarnings("ignore:existing scaling")

LONGER = 160
LATENT = {"q_lora_rank": 8, "kv_lora_rank": 8, "num_key_value_heads": 4, "head_dim": 8}
LATENT |= {"qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
DEEPSEEK = {"rope_type": "yarn", "factor": 2.0, "mscale": 1.0, "mscale_all_dim": 1.0}
DEEPSEEK["original_max_position_embeddings"] = TRAINED // 2


def assert_as_if_loaded(model, folder):
    model.save_pretrained(folder)
    fresh, report = type(model).from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    for length in (20, LONGER):
        torch.testing.assert_close(output(model, length), output(fresh, length), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "method", "settings"),
    [
        *(("gpt_neox", method, {}) for method in ("yarn", "dynamic", "linear")),
        ("gemma3_text", None, {}),
        ("olmo3", None, {}),
        pytest.param("phimoe", None, {}, marks=needs("5.1", "PhiMoE runs with no scaling")),
        ("phi3", None, {"original_max_position_embeddings": TRAINED}),
        # Its softmax scale follows the factor.
        ("deepseek_v3", None, {**LATENT, "rope_parameters": DEEPSEEK}),
    ],
)
def test_rope(family, method, settings, tmp_path):
    model = tiny_model(family, **settings)
    stock, weights = output(model, LONGER), list(model.parameters())
    state = torch.get_rng_state()
    assert extend(model, LONGER, method) is model
    assert torch.equal(torch.get_rng_state(), state)
    assert all(a is b for a, b in zip(model.parameters(), weights, strict=True))
    assert not any(module.training for module in model.modules())
    assert_as_if_loaded(model, tmp_path)
    assert (output(model, LONGER) - stock).abs().max() > 1e-3


@pytest.mark.parametrize(("family", "method"), [("llama", "dynamic"), ("phi3", "linear")])
def test_nothing_is_left_of_an_earlier_extension_that_has_run(family, method, tmp_path):
    model = extend(tiny_model(family), 2 * TRAINED, method)
    output(model, 2 * LONGER)
    once = extend(tiny_model(family), LONGER, method)
    assert torch.equal(output(extend(model, LONGER, method), LONGER), output(once, LONGER))


def test_a_patched_model_stays_patched():
    model = extend(patch(tiny_model("llama")), LONGER)
    wanted = output(extend(tiny_model("llama"), LONGER))
    far = output(model, position_ids=torch.arange(20)[None] + 10**7)
    torch.testing.assert_close(far, wanted, rtol=0, atol=1e-4)


def test_frequencies_stay_in_float32_in_a_half_precision_model():
    half, full = (
        extend(tiny_model("llama").to(t), LONGER) for t in (torch.bfloat16, torch.float32)
    )
    assert torch.equal(half.model.rotary_emb.inv_freq, full.model.rotary_emb.inv_freq)


@needs("5.1", "Apertus cannot be built on the meta device, nor loaded")
def test_a_model_that_has_been_saved(tmp_path):
    model = tiny_model("apertus")
    model.save_pretrained(tmp_path)
    assert_as_if_loaded(extend(model, 2**17), tmp_path)


def test_a_buffer_that_its_model_cannot_fill_is_an_error(monkeypatch):
    model = tiny_model("bert")
    monkeypatch.setattr(type(model), "_init_weights", lambda self, module: None)
    with pytest.raises(posenc.PosencError, match=r"cannot compute BertEmbeddings\.position_ids"):
        extend(model, LONGER)
    assert len(model.embeddings.position_embeddings.weight) == TRAINED


def test_a_wrapped_model():
    wrapper = torch.nn.ModuleDict({"inner": tiny_model("llama")})
    assert extend(wrapper, LONGER) is wrapper
    assert wrapper.inner.model.rotary_emb.rope_type == "yarn"


@pytest.mark.parametrize(
    ("family", "name", "offset"),
    [
        ("gpt2", "transformer.wpe", 0),
        ("gpt_neo", "wpe", 0),
        ("bert", "embeddings.position_embeddings", 0),
        ("roberta", "embeddings.position_embeddings", 2),
        ("mpnet", "embeddings.position_embeddings", 2),
        ("opt", "decoder.embed_positions", 2),
        ("bart", "encoder.embed_positions", 2),
    ],
)
def test_learned_tables_are_interpolated_after_their_offset(family, name, offset, tmp_path):
    model = tiny_model(family, **({"attn_implementation": "eager"} if family == "gpt_neo" else {}))
    old = model.get_submodule(name).weight.requires_grad_(False)
    new = extend(model, LONGER).get_submodule(name).weight
    rows = torch.nn.functional.interpolate(old[offset:].T[None], LONGER, mode="linear")[0].T
    torch.testing.assert_close(new.data, torch.cat([old[:offset], rows]))
    assert not new.requires_grad
    assert model.get_submodule(name).num_embeddings == LONGER + offset
    assert_as_if_loaded(model, tmp_path)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("distilbert", {"sinusoidal_pos_embds": True}),
        ("pegasus", {"decoder_start_token_id": 1}),
        ("xglm", {}),
        ("mpt", {}),
    ],
)
def test_fixed_encodings_go_on_and_short_inputs_are_unchanged(family, settings):
    model = tiny_model(family, **settings)
    short = output(model)
    extend(model, LONGER)
    torch.testing.assert_close(output(model), short)
    longer = type(model)(model.config).eval()
    state = {k: v for k, v in model.state_dict().items() if "position" not in k}
    longer.load_state_dict(state, strict=False)
    torch.testing.assert_close(output(model, LONGER), output(longer, LONGER), rtol=0, atol=1e-4)


def test_generation_goes_past_the_old_table():
    model = extend(tiny_model("gpt2"), LONGER)
    text = model.generate(tokens(TRAINED - 2), max_new_tokens=8, do_sample=False)
    assert text.shape[1] == TRAINED + 6


def test_a_table_larger_than_memory_is_refused():
    with pytest.raises(posenc.PosencError, match="memory"):
        extend(tiny_model("bert"), 10**12)


def test_a_model_that_cannot_be_extended_is_left_alone():
    model = tiny_model("bart")
    model.decoder.embed_positions.to("meta")
    with pytest.raises(posenc.PosencError, match=r"decoder\.embed_positions\.weight must grow"):
        extend(model, LONGER)
    assert model.config.max_position_embeddings == TRAINED
    assert len(model.encoder.embed_positions.weight) == TRAINED + 2
