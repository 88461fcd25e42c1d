"""Each sinusoidal preset against the code that it is named for."""

import math
import re

import numpy as np
import pytest
from peers.oracles import assert_matches, modeling

import posenc
from posenc import presets

torch = pytest.importorskip("torch")

LENGTH = 60
WIDTHS = [4, 5, 64, 127]
TIMESTEPS = [0.0, 0.25, 1.0, 17.5, 999.0]


@pytest.fixture
def diffusers():
    return pytest.importorskip("diffusers.models.embeddings")


@pytest.mark.parametrize("dim", [1, *WIDTHS])
@pytest.mark.parametrize("family", ["distilbert", "xlm"])
def test_transformer(family, dim):
    theirs = torch.empty(LENGTH, dim)
    modeling(family).create_sinusoidal_embeddings(LENGTH, dim, theirs)
    assert_matches(presets.transformer(dim).table(LENGTH), theirs, 0)


@pytest.mark.parametrize(("dim", "base"), [(4, 10000), (384, 10000), (64, 500)])
def test_whisper(dim, base):
    theirs = modeling("whisper").sinusoids(LENGTH, dim, base)
    assert_matches(presets.whisper(dim, base=base).table(LENGTH), theirs, LENGTH)


@pytest.mark.parametrize("dim", WIDTHS)
@pytest.mark.parametrize(
    ("family", "name"),
    [("m2m_100", "M2M100"), ("xglm", "XGLM"), ("speech_to_text", "Speech2Text")],
)
def test_fairseq(family, name, dim):
    module = getattr(modeling(family), f"{name}SinusoidalPositionalEmbedding")
    assert_matches(presets.fairseq(dim).table(LENGTH), module.get_embedding(LENGTH, dim), LENGTH)


def test_fairseq_counts_the_tokens_of_a_padded_batch_from_two():
    ids = torch.tensor([[1, 1, 7, 8, 9], [5, 6, 7, 1, 1]])
    theirs = modeling("m2m_100").M2M100SinusoidalPositionalEmbedding(16, 9, padding_idx=1)(ids)
    mask = ids != 1
    ours = presets.fairseq(9)(posenc.positions_from_mask(mask, start=2)) * mask[..., None]
    assert_matches(ours, theirs, 5)


@pytest.mark.parametrize("dim", WIDTHS)
@pytest.mark.parametrize("name", ["Marian", "Pegasus", "RoFormer"])
def test_marian(name, dim):
    module = getattr(modeling(name.lower()), f"{name}SinusoidalPositionalEmbedding")
    assert_matches(presets.marian(dim).table(LENGTH), module(LENGTH, dim).create_weight(), 0)


@pytest.mark.parametrize("dim", WIDTHS)
def test_musicgen(dim):
    theirs = modeling("musicgen").MusicgenSinusoidalPositionalEmbedding.get_embedding(LENGTH, dim)
    assert_matches(presets.musicgen(dim).table(LENGTH), theirs, LENGTH)


@pytest.mark.parametrize("dim", WIDTHS)
def test_ddpm(diffusers, dim):
    steps = torch.tensor(TIMESTEPS)
    assert_matches(presets.ddpm(dim)(steps), diffusers.get_timestep_embedding(steps, dim), 999)


@pytest.mark.parametrize("dim", [2, 3, *WIDTHS])
@pytest.mark.parametrize("scale", [1, 1000])
def test_adm(diffusers, dim, scale):
    steps = torch.tensor(TIMESTEPS) / scale
    theirs = diffusers.get_timestep_embedding(
        steps, dim, flip_sin_to_cos=True, downscale_freq_shift=0, scale=scale
    )
    assert_matches(presets.adm(dim, scale=scale)(steps), theirs, 999)


@pytest.mark.parametrize(("attention", "last"), [("uni", 0), ("bi", -6)])
def test_transformer_xl(attention, last):
    xlnet = modeling("xlnet")
    config = xlnet.XLNetConfig(vocab_size=8, d_model=24, n_layer=0, n_head=2, attn_type=attention)
    theirs = xlnet.XLNetModel(config).relative_positional_encoding(qlen=7, klen=11)[:, 0]
    assert_matches(presets.transformer_xl(24)(np.arange(11, last - 1, -1)), theirs, 11)


@pytest.mark.parametrize("grid", [(2, 3), (7, 4), (1, 5)])
@pytest.mark.parametrize("dim", [4, 12, 64])
def test_mae(diffusers, dim, grid):
    # diffusers stretches each side of the grid to `base_size`.
    theirs = diffusers.get_2d_sincos_pos_embed(dim, grid, base_size=16)
    assert_matches(presets.mae(dim)(posenc.grid_positions(grid) * 16 / grid), theirs, 16)


def test_mae_table_is_that_of_whole_coordinates(diffusers):
    theirs = diffusers.get_2d_sincos_pos_embed(16, 5, base_size=5).reshape(5, 5, 16)
    assert_matches(presets.mae(16).table((3, 5)), theirs[:3], 0)


@pytest.mark.parametrize("dim", [4, 12, 256])
def test_detr_without_normalising(dim):
    module = modeling("detr").DetrSinePositionEmbedding(dim // 2)
    theirs = module(torch.Size([1, dim, 3, 5]), "cpu", torch.float32)[0].permute(1, 2, 0)
    assert_matches(presets.detr(dim).table((3, 5), start=1), theirs, 5)


def test_detr_as_its_docstring_calls_it():
    (call,) = re.findall(r"`(detr\(dim.*?)`", presets.detr.__doc__)
    ours = eval(call, {**vars(posenc), "detr": presets.detr, "math": math, "dim": 32})
    module = modeling("detr").DetrSinePositionEmbedding(16, normalize=True)
    theirs = module(torch.Size([1, 32, 5, 7]), "cpu", torch.float32)[0].flatten(1).T
    assert_matches(ours, theirs, 7)


@pytest.mark.parametrize("dim", [16, 48, 128])
def test_video(diffusers, dim):
    frames, rows, columns = 2, 3, 5
    theirs = diffusers.get_3d_sincos_pos_embed(dim, (columns, rows), frames)
    ours = presets.video(dim).table((frames, rows, columns))
    assert_matches(ours.reshape(frames, rows * columns, dim), theirs, 0)


@pytest.mark.parametrize("dim", [1, 2, 3, 5, 7, 8, 9, 10, 12, 13, 64, 127])
@pytest.mark.parametrize("grid", [(9,), (2, 3), (4, 2, 3)])
def test_positional_encodings_package(grid, dim):
    package = pytest.importorskip("positional_encodings.torch_encodings")
    theirs = getattr(package, f"PositionalEncoding{len(grid)}D")(dim)(torch.zeros(1, *grid, dim))
    ours = posenc.Sinusoidal(dim, odd="crop", axes=len(grid) if len(grid) > 1 else None)
    assert_matches(ours.table(grid), theirs[0], 9)


def test_every_preset_has_a_test_here():
    tests = [name for name in globals() if name.startswith("test_")]
    assert all(any(test.startswith(f"test_{name}") for test in tests) for name in presets.__all__)
