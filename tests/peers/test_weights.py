"""The tools that change trained weights: `resize_table` and `convert_layout`."""

import numpy as np
import pytest
from peers.oracles import modeling

import posenc

torch = pytest.importorskip("torch")


def noise(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64)


def interpolated(table, old, new, prefix, mode, align_corners, antialias=False):
    cells = table[:, prefix:].transpose(1, 2).unflatten(2, old)
    if (mode == "bicubic" or antialias) and len(old) == 1:
        cells, new = cells[:, :, None], (1, *new)
    if mode == "linear":
        mode = ["linear", "bilinear", "trilinear"][len(new) - 1]
    options = {"mode": mode, "align_corners": align_corners, "antialias": antialias}
    cells = torch.nn.functional.interpolate(cells, new, **options)
    return torch.cat([table[:, :prefix], cells.flatten(2).transpose(1, 2)], 1)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "mode", "antialias"),
    [
        *(
            (old, new, mode, antialias)
            for antialias in (False, True)
            for mode in ("linear", "bicubic")
            for old, new in [
                ((8,), (21,)),
                ((21,), (8,)),
                ((1,), (4,)),
                ((5,), (1,)),
                ((2, 3), (5, 4)),
                ((7, 4), (3, 9)),
                ((3, 5), (3, 8)),
                ((37, 37), (39, 39)),
                ((37, 37), (16, 3)),
            ]
        ),
        ((2, 3, 4), (5, 2, 7), "linear", False),
    ],
    ids=str,
)
def test_resize_table_and_its_gradient(old, new, mode, align_corners, antialias):
    table = noise(2, 2 + np.prod(old).item(), 5).requires_grad_()
    options = {"prefix": 2, "mode": mode, "align_corners": align_corners, "antialias": antialias}
    ours, theirs = (
        posenc.resize_table(table, new, grid=old, **options),
        interpolated(table, old, new, **options),
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-12)
    upstream = noise(*theirs.shape)
    gradients = [torch.autograd.grad(result, table, upstream)[0] for result in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-12)


def test_resize_table_in_each_library(library):
    table = noise(1, 1 + 4 * 4, 3).float()
    ours = posenc.resize_table(library.array(table.numpy()), (3, 7), prefix=1)
    theirs = interpolated(table, (4, 4), (3, 7), 1, "bicubic", False)
    np.testing.assert_allclose(library.numpy(ours), theirs, atol=3e-6)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax-jit", "mlx"], indirect=True)
@pytest.mark.parametrize(("mode", "align_corners"), [("linear", True), ("bicubic", False)])
def test_antialiasing_and_its_gradient_in_each_library(library, mode, align_corners):
    options = {"prefix": 1, "mode": mode, "align_corners": align_corners, "antialias": True}
    table, upstream = noise(1, 1 + 5 * 5, 3).requires_grad_(), noise(1, 1 + 3 * 7, 3)
    theirs = interpolated(table, (5, 5), (3, 7), **options)
    theirs.backward(upstream)
    x, weights = (library.array(a.detach().float().numpy()) for a in (table, upstream))

    def resize(x):
        return posenc.resize_table(x, (3, 7), **options)

    np.testing.assert_allclose(library.numpy(library.run(resize, x)), theirs.detach(), atol=3e-6)
    if library.name != "numpy":
        grad = torch.func.grad if library.name == "torch" else None
        grad = grad or (library.mx if library.name == "mlx" else library.jax).grad
        gradient = library.run(grad(lambda x: (resize(x) * weights).sum()), x)
        np.testing.assert_allclose(library.numpy(gradient), table.grad, atol=3e-6)


def test_antialiasing_to_one_column_is_that_to_one_row_transposed():
    """torch's own result for one column has the same value in every row."""
    table = noise(1, 6, 4, 3)
    theirs = interpolated(
        table.transpose(1, 2).flatten(1, 2), (4, 6), (1, 3), 0, "bicubic", False, True
    )
    ours = posenc.resize_table(table.flatten(1, 2), (3, 1), grid=(6, 4), antialias=True)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_resize_table_rounds_half_precision_once(dtype):
    table = noise(1, 16, 8).to(dtype)
    theirs = interpolated(table.double(), (16,), (32,), 0, "linear", False).to(dtype)
    assert torch.equal(posenc.resize_table(table, 32), theirs)


def test_convert_layout_is_the_permutation_of_transformers():
    operations = pytest.importorskip("transformers.core_model_loading")
    config = modeling("llama").LlamaConfig(hidden_size=48, num_attention_heads=4)
    weight = noise(48, 48)
    ours = posenc.convert_layout(weight, posenc.RoPE(12, layout="interleaved"), "half")
    assert torch.equal(ours, operations.PermuteForRope()._permute_for_rope(weight, config))
    assert torch.equal(posenc.convert_layout(ours, posenc.RoPE(12), "interleaved"), weight)


def test_converted_glm_weights_run_in_a_model_of_the_other_layout():
    """GLM is interleaved and StableLM half. Both turn part of each head, with grouped keys."""
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"partial_rotary_factor": 0.5, "attn_implementation": "eager"}
    glm, stable = modeling("glm"), modeling("stablelm")
    source = glm.GlmConfig(head_dim=16, attention_bias=True, **sizes)
    target = stable.StableLmConfig(use_qkv_bias=True, **sizes)
    torch.manual_seed(0)
    before, after = glm.GlmAttention(source, 0), stable.StableLmAttention(target, 0)
    x, positions = 4 * noise(1, 9, 64).float(), torch.arange(9)[None]

    def attend(attention, rotary):
        return attention(x, position_embeddings=rotary(x, positions), attention_mask=None)[0]

    expected = attend(before, glm.GlmRotaryEmbedding(source))
    state = before.state_dict()
    after.load_state_dict(state)
    assert (attend(after, stable.StableLmRotaryEmbedding(target)) - expected).abs().max() > 0.1

    rope = posenc.RoPE(16, layout="interleaved", rotary_dim=8)
    for name in ("q_proj.weight", "q_proj.bias", "k_proj.weight", "k_proj.bias"):
        state[name] = posenc.convert_layout(state[name], rope, "half")
    after.load_state_dict(state)
    torch.testing.assert_close(attend(after, stable.StableLmRotaryEmbedding(target)), expected)


TABLE, ROPE = np.zeros((10, 2)), posenc.RoPE(4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: posenc.resize_table(TABLE, (4, 4)), "10 after prefix=0 do not make a grid"),
        (lambda: posenc.resize_table(TABLE, (4, 4), grid=(2, 4)), r"do not make grid \(2, 4\)"),
        (lambda: posenc.resize_table(TABLE, 0), "size must be at least 1"),
        (lambda: posenc.resize_table(TABLE, 4, prefix=10), "prefix must be at most 9"),
        (lambda: posenc.resize_table(TABLE, 4, mode="nearest"), "mode must be one of"),
        (lambda: posenc.resize_table(TABLE, 4, antialias="no"), "antialias must be True or False"),
        (lambda: posenc.resize_table(TABLE, 10**13), "memory"),
        (lambda: posenc.resize_table(TABLE[0], 4), r"shape \(2,\)"),
        (lambda: posenc.resize_table(TABLE.astype(int), 4), "must hold floats"),
        (lambda: posenc.convert_layout(TABLE, ROPE, "half"), "heads of width 4"),
        (lambda: posenc.convert_layout(TABLE, ROPE, "split"), "layout must be one of"),
        (lambda: posenc.convert_layout(TABLE, 4, "half"), "rope must be the RoPE"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(posenc.PosencError, match=message):
        call()
