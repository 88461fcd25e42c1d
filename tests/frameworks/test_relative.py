"""The relative schemes under gradients, compilers and FlexAttention, and on a device."""

import numpy as np
import pytest
import relative
from frameworks.modules import torch
from relative import SCHEMES, TOKENS
from torch.utils._python_dispatch import TorchDispatchMode

import posenc
from posenc.torch import RelativeBias

PADDED = np.array([[0] * 4 + list(range(9)), list(range(13))])


def tensors(arrays, device="cpu"):
    return [torch.tensor(array, device=device, requires_grad=True) for array in arrays]


def loss(results, array=torch.tensor):
    """A sum with a different whole number on each value."""
    slopes = {name: relative.whole_numbers(*y.shape, seed=len(name)) for name, y in results.items()}
    return sum((y * array(slopes[name])).sum() for name, y in results.items())


def wanted_gradients(rows, arrays):
    inputs = tensors(arrays)
    return torch.autograd.grad(loss(relative.expected(torch.tensor(rows), *inputs)), inputs)


def assert_same(results, inputs, rows):
    """The values and all four gradients are exactly those of a vector for every pair."""
    arrays = [tensor.detach().cpu().numpy() for tensor in inputs]
    results = {name: result.cpu() for name, result in results.items()}
    for name, values in relative.expected(rows, *arrays).items():
        np.testing.assert_array_equal(results[name].detach(), values, name, strict=True)
    gradients = [gradient.cpu() for gradient in torch.autograd.grad(loss(results), inputs)]
    torch.testing.assert_close(gradients, wanted_gradients(rows, arrays), rtol=0, atol=0)


@pytest.mark.parametrize("keys", [TOKENS, PADDED], ids=["a count", "a batch"])
@pytest.mark.parametrize("name", SCHEMES)
def test_torch_gradients(name, keys, device):
    scheme, count, row = SCHEMES[name]
    at = np.arange(keys) if isinstance(keys, int) else keys
    inputs = tensors(relative.arrays(count, 5), device)
    rows = relative.index(row, at[..., -5:], at)
    assert_same(relative.results(scheme, *inputs, 5, keys), inputs, rows)


@pytest.mark.parametrize("library", ["jax-jit", "mlx"], indirect=True)
def test_gradients_in_jax_and_mlx(library):
    scheme, count, row = SCHEMES["grid"]
    arrays, keys = relative.arrays(count, 5), library.array(PADDED)
    grad = library.mx.grad if library.name == "mlx" else library.jax.grad
    slope = grad(lambda inputs: loss(relative.results(scheme, *inputs, 5, keys), library.array))
    gradients = library.run(slope, [library.array(array) for array in arrays])
    wanted = wanted_gradients(relative.index(row, PADDED[:, -5:], PADDED), arrays)
    for ours, theirs in zip(gradients, wanted, strict=True):
        np.testing.assert_array_equal(library.numpy(ours), theirs)


@pytest.mark.parametrize("library", ["torch", "mlx"], indirect=True)
@pytest.mark.parametrize("method", ["scores", "key_scores", "bias"])
def test_half_precision_gradients_are_rounded_once(method, library):
    """Summed in bfloat16, a count of pairs would stop at 256."""
    length, reach = 300, 20
    scheme = posenc.ClippedDistances(reach, reach)
    uses = length - abs(np.arange(-reach, reach + 1))
    uses[[0, -1]] = (length - reach) * (length - reach + 1) // 2
    if method == "bias":
        scheme, uses = posenc.GridDistances((length,)), length - abs(np.arange(1 - length, length))
    x, table = (library.array(np.ones(s), "bfloat16") for s in [(1, 1, length, 1), (len(uses), 1)])

    def total(table):
        return (scheme.bias(table) if method == "bias" else getattr(scheme, method)(x, table)).sum()

    if library.name == "torch":
        gradient = torch.autograd.grad(total(table.requires_grad_()), table)[0]
    else:
        gradient = library.mx.grad(total)(table)
    wanted = torch.tensor(uses).bfloat16().double()
    np.testing.assert_array_equal(library.numpy(gradient)[:, 0], wanted)


def test_one_graph_serves_a_growing_cache():
    """Each scheme has one call, as tracing is slow. Only some rows of the long table are used."""
    long = posenc.ClippedDistances(300, 0)
    (buckets, _, log_row), (grid, count, grid_row) = SCHEMES["log"], SCHEMES["grid"]

    def step(vectors, weights, table, q, k, at):
        return {
            "bias": grid.bias(weights, 1, at),
            "scores": long.scores(q, vectors, keys=k.shape[2]),
            "key_scores": buckets.key_scores(k, table[:, :12], 1),
        }

    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, backend="eager")
    for length in range(9, 13):
        arrays, vectors = relative.arrays(count, 1, length), relative.whole_numbers(301, 3)
        *inputs, k, at = map(torch.tensor, [vectors, *arrays, np.arange(length)])
        torch._dynamo.mark_dynamic(k, 2)
        torch._dynamo.mark_dynamic(at, 0)
        with torch.compiler.set_stance("fail_on_recompile" if length > 9 else "default"):
            results = compiled(*inputs, k, at)
        for name, row in (("bias", grid_row), ("key_scores", log_row)):
            wanted = relative.expected(relative.index(row, [length - 1], range(length)), *arrays)
            np.testing.assert_array_equal(results[name], wanted[name], name)
        np.testing.assert_array_equal(results["scores"], arrays[2] @ vectors[-length:].T)


@pytest.mark.parametrize("keys", [TOKENS, PADDED], ids=["a count", "a batch"])
@pytest.mark.parametrize("name", SCHEMES)
def test_a_score_mod_adds_the_bias(name, keys, device):
    scheme, count, row = SCHEMES[name]
    module = RelativeBias(2, scheme).to(device)
    assert module.weight.shape == (count, 2)
    at = np.arange(keys) if isinstance(keys, int) else keys
    keys = keys if isinstance(keys, int) else torch.tensor(keys, device=device)
    pairs = torch.meshgrid(*(torch.arange(n, device=device) for n in (2, 2, 3, 13)), indexing="ij")
    added = module.score_mod(3, keys, causal=True)(torch.zeros((), device=device), *pairs)
    bias = module.weight.detach().cpu().numpy().T[:, relative.index(row, at[..., -3:], at)]
    future = relative.index(lambda query, key: key > query, at[..., -3:], at)
    wanted = np.where(future, -np.inf, bias).swapaxes(0, 1)
    np.testing.assert_array_equal(added.detach().cpu(), np.broadcast_to(wanted, added.shape))


def test_tokens_outside_a_grid_that_cannot_be_read_give_nan():
    scheme, count, row = SCHEMES["grid"]
    inputs, at = tensors(relative.arrays(count, 3, 3)), torch.tensor([[5, -1, TOKENS]])
    outside = np.array([[False, True, True], [True] * 3, [True] * 3])
    results = torch.vmap(lambda at: relative.results(scheme, *inputs, at, None))(at)
    pair = torch.meshgrid(at[0], at[0], indexing="ij")
    results["flex"] = scheme.score_mod(inputs[0])(torch.zeros(()), 0, 0, *pair)
    for name, result in results.items():
        assert (result.isnan().numpy() == outside).all(), name
    np.testing.assert_array_equal(
        torch.vmap(scheme.index)(at)[0], np.where(outside, count, row(5, 5))
    )


@pytest.mark.parametrize("name", SCHEMES)
def test_nothing_is_read_from_a_device(name):
    """Meta tensors have no values. These positions have the shape of a grid's coordinates."""
    scheme, count, _ = SCHEMES[name]
    weights, table, q, k = tensors(relative.arrays(count, 2, 2), "meta")
    at = torch.empty(4, 2, dtype=torch.int64, device="meta")
    results = relative.results(scheme, weights, table, q[:1], k[:1], at, None)
    assert {(y.device.type, y.shape) for y in results.values()} == {("meta", (4, 2, 2, 2))}


class Largest(TorchDispatchMode):
    """Records the size of the largest tensor that an operation makes."""

    size = 0

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        result = op(*arguments, **(keywords or {}))
        if not op.is_view:
            self.size = max(self.size, result.nbytes)
        return result


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize(("queries", "given"), [(1, False), (200, False), (200, True)])
def test_no_tensor_is_larger_than_the_scores(queries, given, trained):
    """Under a dispatch mode positions cannot be read, as on a device, so any row may be needed."""
    q, table = torch.ones(2, 4, queries, 16), torch.ones(4, 3999, 16, requires_grad=trained)
    keys = torch.arange(200) if given else 200
    with Largest() as largest:
        scores = posenc.ClippedDistances(1999, 1999).scores(q, table, keys=keys)
    assert largest.size == scores.nbytes


def test_the_module_warns_its_caller_of_a_grid():
    with pytest.warns(UserWarning, match=r"batch of 49.*GridDistances\(\(7, 7\)\)") as caught:
        RelativeBias(3)(posenc.grid_positions((7, 7), like=torch.empty(0)))
    assert [warning.filename for warning in caught] == [__file__]


def test_q_and_its_table_must_be_together():
    scheme, q = posenc.ClippedDistances(1, 1), torch.ones(1, 1, 2, 4)
    with pytest.raises(TypeError, match="table is in NumPy and q in torch"):
        scheme.scores(q, np.ones((3, 4)))
    with pytest.raises(ValueError, match="table is on meta and q on cpu"):
        scheme.scores(q, torch.ones(3, 4, device="meta"))
