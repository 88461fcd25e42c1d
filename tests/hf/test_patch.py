"""`posenc.hf.patch` against the stock models."""

import copy
import functools
import io
import sys

import pytest
from hf.tiny import TRAINED, output, tiny_config, tiny_model, tokens, torch, transformers

import posenc
from posenc.hf import patch, unpatch
from posenc.hf._patch import FAMILIES

FAR = 10**7


def positions(start, length=20):
    return torch.arange(start, start + length)[None]


def drift(model):
    """How far the output moves when every position is shifted."""
    near, far = (output(model, position_ids=positions(start)) for start in (0, FAR))
    return (near - far).abs().max()


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_family_gives_the_stock_output_through_the_fused_rotation(family, monkeypatch):
    model = tiny_model(family)
    uneven = torch.stack([positions(0)[0], positions(3)[0] * 2])
    stock = output(model, position_ids=uneven)
    assert (output(model) - stock).abs().max() > 1e-2

    calls, rotate = [], posenc.RoPE.rotate
    monkeypatch.setattr(
        posenc.RoPE, "rotate", lambda *args, **kwargs: calls.append(1) or rotate(*args, **kwargs)
    )
    assert patch(model) is model
    assert_close(output(model, position_ids=uneven), stock)
    assert len(calls) == sum(name is not None for name in posenc.read_config(model.config).layers)
    # Ministral 3 also scales its queries by absolute position.
    assert family == "ministral3" or drift(model) < 1e-4
    assert torch.equal(output(unpatch(model), position_ids=uneven), stock)


@pytest.mark.parametrize(
    "parameters",
    [
        {"rope_type": "linear", "factor": 4.0},
        {"rope_type": "dynamic", "factor": 4.0},
        {"rope_type": "yarn", "factor": 4.0},
        {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
        {"rope_type": "longrope", "factor": 4.0, "short_factor": [1.5] * 8, "long_factor": [3] * 8},
    ],
    ids=lambda parameters: parameters["rope_type"],
)
def test_scalings_on_both_sides_of_the_trained_length(parameters):
    model = tiny_model("llama", rope_parameters=parameters)
    stock = [output(model, length) for length in (20, TRAINED + 20)]
    patch(model)
    assert_close(output(model, TRAINED + 20), stock[1])
    assert_close(output(model, 20), stock[0])


def test_other_models_and_transformers_itself_are_untouched():
    model, other = tiny_model("llama"), tiny_model("llama")
    source = sys.modules[type(model).__module__]
    owners = (source, source.LlamaAttention, source.LlamaRotaryEmbedding)
    before, stock = [dict(vars(owner)) for owner in owners], output(other)
    output(patch(model))
    assert [dict(vars(owner)) for owner in owners] == before
    assert torch.equal(output(other), stock)
    assert drift(other) > 1e-2


def test_patching_twice_is_patching_once():
    model = tiny_model("llama")
    classes, stock = [type(module) for module in model.modules()], output(model)
    assert drift(patch(patch(model))) < 1e-4
    assert torch.equal(output(unpatch(unpatch(model))), stock)
    assert [type(module) for module in model.modules()] == classes


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"cache_implementation": "static"}])
@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
def test_generate_with_left_padding(family, options):
    model = tiny_model(family)
    mask = torch.tensor([[1] * 6, [0] * 2 + [1] * 4])
    options = {"attention_mask": mask, "max_new_tokens": 12, "do_sample": False, **options}
    stock = model.generate(tokens(6), **options)
    assert torch.equal(patch(model).generate(tokens(6), **options), stock)


def pickled(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_a_copy_is_patched_and_independent(duplicate):
    model = patch(tiny_model("llama"))
    twin, expected = duplicate(model), output(model)
    torch.nn.init.zeros_(unpatch(model).model.layers[0].self_attn.q_proj.weight)
    assert torch.equal(output(twin), expected)
    assert drift(twin) < 1e-4
    assert drift(unpatch(twin)) > 1e-2


def test_save_pretrained_writes_the_stock_model(tmp_path):
    model = tiny_model("llama")
    model.save_pretrained(tmp_path / "stock")
    patch(model).save_pretrained(tmp_path / "patched")
    stock, patched = (
        {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}
        for name in ("stock", "patched")
    )
    assert patched == stock


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
def test_training_gives_the_stock_gradients(family, checkpointing):
    def gradients(model):
        with torch.inference_mode():
            model(tokens(20))
        if checkpointing:
            model.gradient_checkpointing_enable()
        model.train()(tokens(20), labels=tokens(20), use_cache=False).loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    assert_close(gradients(patch(tiny_model(family))), gradients(tiny_model(family)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_angles_are_made_once_and_never_in_half_precision(dtype):
    model = patch(tiny_model("llama").to(dtype))
    made = []
    model.model.rotary_emb.register_forward_hook(lambda module, inputs, out: made.append(out))
    assert output(model, position_ids=positions(FAR)).dtype == dtype
    ((cos, _),) = made
    assert cos.dtype == torch.promote_types(dtype, torch.float32)
    angles = positions(FAR)[..., None] * 1e4 ** -(torch.arange(8, dtype=torch.float64) / 8)
    assert (cos - angles.cos()).abs().max() < 2**-22


def test_autocast_and_recorded_attentions():
    model = tiny_model("llama", attn_implementation="eager")
    with torch.no_grad():
        stock = model(tokens(9), output_attentions=True).attentions
        assert_close(patch(model)(tokens(9), output_attentions=True).attentions, stock)
    with torch.autocast("cpu", torch.bfloat16):
        assert output(model).dtype == torch.bfloat16


def test_compiles_without_a_graph_break_beside_a_stock_model():
    stock, model = tiny_model("llama"), patch(tiny_model("llama"))
    far = {"position_ids": positions(FAR), "use_cache": False}
    for each in (stock, model):
        compiled = torch.compile(each, backend="eager", fullgraph=True)
        assert_close(output(compiled, **far), output(each, **far))


def wrap_as_accelerate_does(model):
    for module in model.modules():
        module._old_forward = module.forward
        module.forward = functools.partial(
            lambda module, *args, **kwargs: module._old_forward(*args, **kwargs), module
        )


def test_device_hooks_added_before_or_after():
    before, after = tiny_model("llama"), patch(tiny_model("llama"))
    stock = output(before)
    for model in (before, after):
        wrap_as_accelerate_does(model)
    for model in (patch(before), after):
        assert drift(model) < 1e-4
        assert torch.equal(output(unpatch(model)), stock)


def test_the_language_model_inside_a_multimodal_one():
    vision = tiny_config("clip_vision_model", image_size=8, patch_size=4)
    config = transformers.LlavaConfig(vision_config=vision, text_config=tiny_config("llama"))
    model = transformers.AutoModel.from_config(config).eval()
    stock = output(model)
    assert_close(output(patch(model)), stock)
    assert drift(model) < 1e-4


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("gpt2", {}, "this gpt2 model tells position by Learned; it does not use RoPE"),
        ("t5", {}, "this t5 model tells position by T5Buckets; it does not use RoPE"),
        ("phimoe", {}, "not been verified on 'phimoe'"),
        ("falcon", {"alibi": True}, "does not use RoPE"),
    ],
)
def test_other_families_are_refused(family, settings, message):
    with pytest.raises(posenc.PosencError, match=message):
        patch(tiny_model(family, **settings))


def edit_the_config(model):
    model.config.rope_parameters["rope_theta"] = 5e5


def replace_a_forward(model):
    attention = model.model.layers[1].self_attn
    attention.forward = functools.partial(type(attention).forward, attention)


def replace_an_attention(model):
    attention = model.model.layers[1].self_attn
    stock = type(attention)

    class Custom(stock):
        def forward(self, *args, **kwargs):
            return stock.forward(self, *args, **kwargs)

    attention.__class__ = Custom


def replace_the_rotary_module(model):
    class Custom(type(model.model.rotary_emb)):
        pass

    model.model.rotary_emb = Custom(model.config)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edit_the_config, "holds other frequencies"),
        (replace_a_forward, "replaced the forward of LlamaAttention"),
        (replace_an_attention, "replaced the forward of Custom"),
        (replace_the_rotary_module, "rotary code of its own"),
    ],
)
def test_an_altered_model_is_refused_and_left_alone(change, message):
    model = tiny_model("llama")
    change(model)
    before = output(model)
    with pytest.raises(posenc.PosencError, match=message):
        patch(model)
    assert torch.equal(output(model), before)


@pytest.mark.parametrize("function", [patch, unpatch])
def test_only_a_model_is_taken(function):
    with pytest.raises(TypeError, match="loaded transformers model, got 'gpt2'"):
        function("gpt2")


def test_smollm2_says_the_same_and_no_longer_depends_on_where_the_text_starts(published):
    folder = published("HuggingFaceTB/SmolLM2-135M-Instruct")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": "Why is the sky blue?"}],
        add_generation_prompt=True,
        return_tensors="pt",
    )

    @torch.no_grad()
    def observe():
        text = model.generate(**prompt, max_new_tokens=16, do_sample=False)
        near, far = (
            model(text, position_ids=positions(start, text.shape[1])).logits for start in (0, FAR)
        )
        return text, (near - far).abs().max()

    stock_text, stock_drift = observe()
    patch(model)
    text, exact_drift = observe()
    assert torch.equal(text, stock_text)
    assert exact_drift < 1e-3 < 0.1 < stock_drift
