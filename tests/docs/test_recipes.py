"""The functions that docs/recipes.md defines, each against its model's own code."""

import types

import pytest
from docs.pages import ROOT, blocks
from peers.oracles import assert_matches, modeling
from peers.qwen import FAMILIES, IMAGE, VIDEO, batch, tiny, torch

import posenc

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def page():
    path, module = ROOT / "docs" / "recipes.md", types.ModuleType("recipes")
    for block in blocks(path):
        exec(compile("\n" * (block.line - 1) + block.code, str(path), "exec"), vars(module))
    return module


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_same(ours, theirs):
    """Within 1e-5 of the largest value, which leaves room only for float32's rounding."""
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5 * theirs.abs().max().item())


def pixels(grids):
    return torch.randn(grids.prod(1).sum(), 6)


@pytest.mark.parametrize("family", FAMILIES)
def test_qwen_reads_a_prompt_and_decodes(page, family, monkeypatch):
    model = tiny(family)
    first = [2, (VIDEO, (5, 1, 2), 0.1), 1, (IMAGE, (1, 2, 3), 0.0), 2]
    inputs = batch(family, [first, [1, (IMAGE, (1, 3, 2), 0.0), 1]])
    inputs["pixel_values"] = pixels(inputs["image_grid_thw"])
    inputs["pixel_values_videos"] = pixels(inputs["video_grid_thw"])

    def generate():
        output = model(**inputs, use_cache=True)
        states = [output.last_hidden_state[inputs["attention_mask"] == 1]]
        for step in range(2):
            # With no mask, the model would count the padding as tokens.
            mask = torch.nn.functional.pad(inputs["attention_mask"], (0, step + 1), value=1)
            ids = mask.cumsum(1)[:, -1:] - 1 + model.rope_deltas
            token = torch.full((2, 1), 5 + step)
            output = model(token, attention_mask=mask, position_ids=ids, cache=output.cache)
            states.append(output.last_hidden_state[:, 0])
        return torch.cat(states)

    stock = generate()
    rope, positions = page.qwen_rope(model.config), page.qwen_positions(inputs, model.config)
    start = page.next_position(positions)
    calls = [{"positions": positions}, {"start": start}, {"start": start + 1}]
    monkeypatch.setattr(
        modeling(family), "apply_rotary_pos_emb", lambda q, k, *_: rope((q, k), **calls.pop(0))
    )
    assert_same(generate(), stock)
    assert not calls

    calls += [{}, {"start": positions.shape[1]}, {"start": positions.shape[1] + 1}]
    assert (generate() - stock).abs().max() > 0.1


def test_qwen2_5_vl_takes_a_second_for_each_frame_by_default(page):
    model, inputs = tiny("qwen2_5_vl"), batch("qwen2_5_vl", [[1, (VIDEO, (3, 1, 2), 0.1), 1]])
    del inputs["second_per_grid_ts"], inputs["attention_mask"]
    theirs = model.get_rope_index(**inputs)[0].permute(1, 2, 0)
    assert torch.equal(page.qwen_positions(inputs, model.config), theirs)


@pytest.mark.parametrize("family", ["qwen2_vl", "qwen3_vl"])
def test_packed_vision_tower(page, family, monkeypatch):
    tower, grids = tiny(family).visual, torch.tensor([[1, 4, 6], [2, 6, 4]])
    patches, merges = pixels(grids), [2, 1]
    stock = tower(patches, grids).last_hidden_state

    def rotate(q, k, *_):
        return page.rotate_patches(q, k, grids, merges.pop(0))

    monkeypatch.setattr(modeling(family), "apply_rotary_pos_emb_vision", rotate)
    assert_same(tower(patches, grids).last_hidden_state, stock)
    assert (tower(patches, grids).last_hidden_state - stock).abs().max() > 0.1


SIZES = [(16, 16), (9, 20), (39, 41)]


@pytest.mark.parametrize(
    ("family", "name", "recipe"),
    [
        ("vit", "ViT", "vit_table"),
        ("dinov2", "Dinov2", "vit_table"),
        ("dinov2_with_registers", "Dinov2WithRegisters", "dinov2_with_registers_table"),
    ],
)
def test_tables_with_a_class_token(page, family, name, recipe):
    source = modeling(family)
    config = getattr(source, f"{name}Config")(
        hidden_size=4, num_attention_heads=1, image_size=37, patch_size=1
    )
    embeddings = getattr(source, f"{name}Embeddings")(config)
    table = embeddings.position_embeddings.normal_()
    for rows, columns in SIZES:
        tokens = torch.empty(1, 1 + rows * columns, 4)
        theirs = embeddings.interpolate_pos_encoding(tokens, rows, columns)
        assert_same(getattr(page, recipe)(table, rows, columns), theirs)


@pytest.mark.parametrize(("rows", "columns"), [*SIZES, (7, 1)])
def test_siglip2_table(page, rows, columns):
    resize = modeling("siglip2").Siglip2VisionEmbeddings.resize_positional_embeddings
    table = torch.randn(16, 16, 4)
    theirs = resize(table, torch.tensor([[rows, columns]]), rows * columns)[0]
    assert_same(page.siglip2_table(table.flatten(0, 1), rows, columns), theirs)


def test_detr(page):
    mask = torch.ones(2, 4, 7, dtype=torch.bool)
    mask[1, 3:] = mask[1, :, 5:] = False
    module = modeling("detr").DetrSinePositionEmbedding(16, normalize=True)
    theirs = module(torch.Size([2, 32, 4, 7]), "cpu", torch.float32, mask).permute(0, 2, 3, 1)
    assert_matches(page.detr_encoding(mask, 32), theirs, 7)


def test_sam(page):
    sam, namespace = modeling("sam"), types.SimpleNamespace
    module = sam.SamPositionalEmbedding(namespace(scale=1.0, num_pos_feats=8))
    matrix, points = module.positional_embedding, torch.rand(2, 1, 5, 2)
    largest = 2 * torch.pi * matrix.abs().sum(0).max().item()
    assert_matches(page.sam_features(points, matrix), module(points), largest)

    config = namespace(prompt_encoder_config=namespace(image_embedding_size=6))
    model = namespace(config=config, shared_image_embedding=module)
    theirs = sam.SamModel.get_image_wide_positional_embeddings(model)[0].permute(1, 2, 0)
    assert_matches(page.sam_image_features(6, matrix), theirs, largest)


@pytest.mark.parametrize(("shape", "resolution"), [((5, 7), (10, 24)), ((1, 4, 3), (4, 8, 6))])
def test_perceiver(page, shape, resolution):
    module = modeling("perceiver").PerceiverFourierPositionEncoding(6, resolution)
    theirs = module(shape, 1, "cpu", torch.float32)[0]
    assert_matches(page.perceiver_features(shape, 6, resolution), theirs, 12 * torch.pi)


def test_gaussian_fourier_projection(page):
    module = pytest.importorskip("diffusers.models.embeddings").GaussianFourierProjection(8, 16.0)
    sigmas = torch.tensor([0.02, 0.7, 50.0])
    largest = 2 * torch.pi * (sigmas.log()[:, None] * module.weight).abs().max().item()
    assert_matches(page.noise_level_features(sigmas, module.weight), module(sigmas), largest)


ATTENTION = {"hidden_size": 16, "head_dim": 8, "num_attention_heads": 2, "num_key_value_heads": 2}


def queries_that_attend(source, monkeypatch):
    """A list that receives the queries of each call of the family's eager attention."""
    seen, attend = [], source.eager_attention_forward

    def record(module, q, *arguments, **options):
        seen.append(q)
        return attend(module, q, *arguments, **options)

    monkeypatch.setattr(source, "eager_attention_forward", record)
    return seen


def test_llama4_temperature(page, monkeypatch):
    llama = modeling("llama4")
    settings = {"num_hidden_layers": 1, "no_rope_layers": [0], "floor_scale": 4, "attn_scale": 0.3}
    config = llama.Llama4TextConfig(**ATTENTION, **settings, attn_implementation="eager")
    layer, cache = llama.Llama4TextAttention(config, 0), transformers.DynamicCache()
    seen = queries_that_attend(llama, monkeypatch)
    for cached in (0, 9):
        x = torch.randn(2, 9, 16)
        layer(x, None, None, cache)
        q = layer.q_proj(x).unflatten(-1, (2, 8)).transpose(1, 2)
        assert_same(page.llama4_queries(q, cached, config), seen.pop())


def test_ministral3_temperature(page, monkeypatch):
    ministral = modeling("ministral3")
    config = ministral.Ministral3Config(**ATTENTION, attn_implementation="eager")
    length = config.rope_parameters["original_max_position_embeddings"]
    positions = torch.arange(-3, 3) + torch.tensor([[length], [3 * length]])
    layer, x = ministral.Ministral3Attention(config, 0), torch.randn(2, 6, 16)
    seen, rope = queries_that_attend(ministral, monkeypatch), posenc.read_config(config).only()
    cos, sin = (torch.cat([half, half], -1) for half in rope.cos_sin(positions))
    layer(x, (cos, sin), None, positions)
    q = rope(layer.q_proj(x).unflatten(-1, (2, 8)).transpose(1, 2), positions)
    assert_same(page.ministral3_queries(q, positions, config), seen.pop())
