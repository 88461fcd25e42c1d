"""`score_mod` in FlexAttention against the dense bias in scaled_dot_product_attention."""

import numpy as np
import pytest
from frameworks import everything as e
from frameworks.modules import Everything, torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

import posenc

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")

KEYS = 12
# With AVX2, the compiled CPU kernel of torch 2.13 is itself wrong at a width of 16.
WIDTH = 64
MASK = np.array([[0] * 4 + [1] * 8, [1] * 12])
PADDED = np.array([[0] * 4 + list(range(8)), list(range(12))])
PACKED = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 0, 1, 2])
DOCUMENT = np.array([[0] * 9 + [1] * 3] * 2)

# The number of queries, the keys' positions, and labels: a query sees keys with its own label.
SETTINGS = {
    "plain": (KEYS, None, 0 * MASK),
    "cached decoding": (2, None, 0 * MASK),
    "padding": (KEYS, PADDED, MASK),
    "padding and cached decoding": (1, PADDED, MASK),
    "packing": (KEYS, PACKED, DOCUMENT),
}


def heads(length, device, seed, count=e.HEADS):
    return torch.tensor(e.sample(2, count, length, WIDTH, seed=seed), device=device)


def attend(q, k, v, bias):
    """Attention in float64, written out."""
    q, k, v = map(e.as_float64, (q, k, v))
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(WIDTH) + bias)
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("causal", [False, True], ids=["both ways", "causal"])
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", ["alibi", "t5"])
@torch.no_grad()
@torch.compiler.set_stance("force_eager")
def test_flex_equals_dense(name, setting, causal, device):
    rows, positions, labels = SETTINGS[setting]
    q, k, v = heads(rows, device, 0), heads(KEYS, device, 1), heads(KEYS, device, 2)
    keys = KEYS if positions is None else torch.tensor(positions, device=device)
    if name == "alibi":
        modify = e.ALIBI.score_mod(rows, keys, causal=causal)
        bias = e.ALIBI.bias(rows, keys, causal=causal, like=q)
    else:
        t5 = Everything().to(device).t5
        modify, bias = t5.score_mod(rows, keys, causal=causal), t5(rows, keys, causal=causal)

    allowed = labels[:, None, -rows:, None] == labels[:, None, None, :]
    mask = torch.tensor(allowed, device=device)
    # In torch 2.8, a mask_mod cannot mix integers and tensors in one subscript.
    seen = mask[:, 0]
    blocks = create_block_mask(lambda b, h, i, j: seen[b, i, j], 2, None, rows, KEYS, device)
    positions = np.arange(KEYS) if positions is None else positions
    wanted = e.bias(name, positions[..., -rows:], positions, causal)
    wanted = attend(q, k, v, np.where(allowed, wanted, -np.inf))
    dense = scaled_dot_product_attention(q, k, v, torch.where(mask, bias, -torch.inf))
    np.testing.assert_allclose(e.as_float64(dense), wanted, atol=1e-6)
    np.testing.assert_allclose(
        e.as_float64(flex_attention(q, k, v, modify, blocks)), wanted, atol=1e-6
    )


@torch.no_grad()
def test_the_compiled_kernel_while_the_cache_grows(device):
    """Every bias in one kernel, made inside the compiled function: from counts and positions."""
    t5, grid = Everything().to(device).t5, posenc.GridDistances((10, 15), prefix=1)
    weights = e.sample(19 * 29 + 3, e.HEADS)
    on_device = torch.tensor(weights, device=device)

    def both(q, k, v, positions):
        alibi = e.ALIBI.score_mod(q.shape[2], k.shape[2], causal=True)
        buckets = t5.score_mod(q.shape[2], 3 * positions)
        offsets = grid.score_mod(on_device, q.shape[2], k.shape[2])

        def modify(score, *at):
            return alibi(buckets(offsets(score, *at), *at), *at)

        return flex_attention(q, k, v, modify)

    torch.compiler.reset()
    compiled = torch.compile(both, fullgraph=True)
    for length in (20, 21, 22, 150):
        q, k, v = heads(2, device, 0), heads(length, device, 1), heads(length, device, 2)
        at = np.arange(length)
        bias = e.biases(at[-2:], at)["alibi"] + e.biases(3 * at[-2:], 3 * at)["t5"]
        wanted = attend(q, k, v, bias + weights.T[:, grid.index(2, length)])
        result = compiled(q, k, v, torch.tensor(at, device=device))
        np.testing.assert_allclose(e.as_float64(result), wanted, atol=1e-6)


@torch.no_grad()
def test_the_compiled_kernel_is_handed_a_new_score_mod_at_each_step(device):
    torch.compiler.reset()
    compiled = torch.compile(flex_attention, fullgraph=True)
    for length in range(20, 25):
        q, k, v = heads(1, device, 0), heads(length, device, 1), heads(length, device, 2)
        with torch.compiler.set_stance("fail_on_recompile" if length > 21 else "default"):
            result = compiled(q, k, v, e.ALIBI.score_mod(1, length))
        wanted = attend(q, k, v, e.biases([length - 1], range(length))["alibi"])
        np.testing.assert_allclose(e.as_float64(result), wanted, atol=1e-6)


@pytest.mark.parametrize("given", ["counts", "positions"])
def test_a_score_mod_holds_nothing_of_the_squared_length(given, device):
    """A dense bias of these million tokens would take 24 TB."""
    length = 10**6
    at = length if given == "counts" else torch.arange(length, device=device)
    weights = torch.tensor(e.BUCKETS, device=device)
    mods = {"alibi": e.ALIBI.score_mod(at, causal=True), "t5": e.T5.score_mod(weights, at)}
    head, keys = torch.arange(e.HEADS, device=device)[:, None], [0, length - 4, length - 1]
    score, query, key = (torch.tensor(v, device=device) for v in (0.0, length - 2, keys))
    results = {name: mod(score, 0, head, query, key)[None, :, None] for name, mod in mods.items()}
    e.check(results, e.biases([length - 2], keys))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: e.ALIBI.score_mod(None, 5), "without queries"),
        (lambda: e.ALIBI.score_mod(np.arange(3)), "counts or tensors"),
        (lambda: e.ALIBI.score_mod(-1), "queries must be at least 0"),
        (lambda: e.T5.score_mod(e.BUCKETS), "weights in a tensor"),
        (lambda: e.T5.score_mod(torch.tensor(e.BUCKETS), 1, torch.arange(3.0)), "integer"),
    ],
)
def test_bad_arguments_are_refused_before_any_kernel_is_built(make, message):
    with pytest.raises(posenc.PosencError, match=message):
        make()


def test_more_queries_than_keys_start_together():
    head, query, key = torch.meshgrid(*map(torch.arange, (e.HEADS, 5, 3)), indexing="ij")
    scores = e.ALIBI.score_mod(5, 3, causal=True)(torch.zeros(()), 0, head, query, key)
    e.check({"alibi": scores[None]}, {"alibi": e.biases(range(5), range(3))["alibi"]})


def test_a_score_mod_trains_the_buckets(device):
    t5 = Everything().to(device).t5
    grid = torch.meshgrid(*(torch.arange(n, device=device) for n in (e.HEADS, 9, 9)), indexing="ij")
    t5.score_mod()(torch.zeros((), device=device), 0, *grid).sum().backward()
    # Of 9 × 9 pairs, 9 are at distance 0, 8 at 1, 25 at 2 to 6, and 3 beyond, each way.
    assert t5.weight.grad[:, 0].tolist() == [9, 8, 25, 3, 0, 8, 25, 3]


def test_float64_scores_get_float64_slopes():
    head, zero = torch.arange(12), torch.tensor(0)
    scores = posenc.ALiBi(12).score_mod()(zero.double(), zero, head, zero + 10**6, zero)
    ranks = np.array([1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5])
    np.testing.assert_allclose(scores, -(10**6) * 0.5**ranks, rtol=1e-15)
