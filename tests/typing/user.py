"""A user's program, which mypy checks and nothing runs. A needless ignore is an error."""

from typing import Any, assert_type

import jax
import mlx.core as mx
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import posenc
from posenc.torch import LearnedPositions, PositionalEncoding, RelativeBias, RotaryEmbedding

Array = NDArray[Any]
encoding, rope, alibi = posenc.Sinusoidal(8), posenc.RoPE(8), posenc.ALiBi(2)


def the_library_of_the_input_comes_back(t: Tensor, j: jax.Array, n: NDArray[np.float32]) -> None:
    assert_type(rope(t), Tensor)
    assert_type(rope(j, start=3), jax.Array)
    assert_type(rope(n), NDArray[np.float32])
    assert_type(rope([[1.0, 2.0]]), Array)
    assert_type(encoding.add(t), Tensor)
    assert_type(encoding(t), Tensor)
    assert_type(encoding(j), jax.Array)
    assert_type(encoding(np.arange(3)), Array)
    assert_type(encoding([1, 2]), Array)
    assert_type(encoding(3), Array)
    assert_type(alibi.bias(t), Tensor)
    assert_type(alibi.bias(4, t), Tensor)
    assert_type(posenc.T5Buckets().bias(t, 4), Tensor)
    assert_type(posenc.T5Buckets()(j), jax.Array)
    assert_type(posenc.Learned(4, 8)(t, [0, 1]), Tensor)
    assert_type(posenc.Learned(4, 8).add(j, j), jax.Array)
    assert_type(posenc.positions_from_mask(t), Tensor)
    assert_type(posenc.positions_from_lengths([1, 2]), Array)
    assert_type(posenc.resize_table(t, 8), Tensor)
    assert_type(posenc.convert_layout(j, rope, "half"), jax.Array)


def mlx_comes_back(m: mx.array) -> None:
    assert_type(rope((m, m)), tuple[mx.array, mx.array])
    assert_type(encoding(m), mx.array)
    assert_type(encoding.table(4, like=m, dtype=mx.bfloat16), mx.array)
    assert_type(alibi.bias(m), mx.array)
    assert_type(posenc.positions_from_mask(m), mx.array)


def a_pair_gives_a_pair(q: Tensor, k: Tensor) -> None:
    assert_type(rope((q, k)), tuple[Tensor, Tensor])
    assert_type(rope.cos_sin(q), tuple[Tensor, Tensor])
    assert_type(rope.rotate((q, k), *rope.cos_sin(q)), tuple[Tensor, Tensor])


def like_decides(t: Tensor, j: jax.Array) -> None:
    assert_type(encoding.table(4), Array)
    assert_type(encoding.table(4, like=t), Tensor)
    assert_type(encoding.table(4, out=t), Tensor)
    assert_type(encoding.table(4, start=t), Tensor)
    assert_type(encoding(t, like=j), jax.Array)
    assert_type(encoding(t, like=np.empty(0)), Array)
    assert_type(encoding(range(4), like=t, dtype=torch.bfloat16), Tensor)
    assert_type(rope.cos_sin([1], like=j), tuple[jax.Array, jax.Array])
    assert_type(alibi.bias(4), Array)
    assert_type(alibi.bias(4, like=t), Tensor)
    assert_type(posenc.grid_positions((2, 2)), Array)
    assert_type(posenc.grid_positions((2, 2), like=t), Tensor)


def modules(x: Tensor) -> None:
    assert_type(PositionalEncoding(d_model=8)(x), Tensor)
    assert_type(LearnedPositions(4, 8)(x, start=1), Tensor)
    assert_type(RotaryEmbedding(8)((x, x)), tuple[Tensor, Tensor])
    assert_type(RelativeBias(2)(4), Tensor)


class Mine(posenc.RoPE): ...


def subclasses() -> None:
    assert_type(Mine(8).for_length(4), Mine)


def mistakes(t: Tensor) -> None:
    posenc.RoPE(8, layout="halves")  # type: ignore[arg-type]
    posenc.Sinusoidal(8, odd="zero")  # type: ignore[arg-type]
    posenc.Axes((2, 2), kind="mixed")  # type: ignore[arg-type]
    posenc.convert_layout(t, rope, "neox")  # type: ignore[arg-type]
    rope(t).astype("float32")  # type: ignore[attr-defined]
