"""The relative schemes against the models that use them: index maps, and whole attention layers."""

import itertools

import pytest
from peers.oracles import modeling

from posenc import ClippedDistances, GridDistances, LogBuckets, Sinusoidal
from posenc.torch import RelativeBias

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.27")

HEADS, DIM = 3, 4
WIDTH = HEADS * DIM
SIZES = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "attn_implementation": "eager"}
GRIDS = [(1, 1), (1, 5), (5, 1), (2, 3), (3, 2), (7, 7), (6, 11), (14, 14)]


def randomized(layer):
    """The models start their position tables at zero, which would hide any mistake."""
    torch.manual_seed(0)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return layer.double().eval()


def tokens(*shape):
    return torch.randn(2, *shape, WIDTH, dtype=torch.float64, requires_grad=True)


def split(x):
    return x.unflatten(-1, (HEADS, DIM)).transpose(-2, -3)


def attend(scores, v):
    return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)


def assert_same_layer(ours, theirs, x, layer, *more, atol=1e-10):
    """The outputs are equal, and so are the gradients of the input and of every parameter."""
    torch.testing.assert_close(ours, theirs, rtol=0, atol=atol)
    inputs, slope = [x, *layer.parameters(), *more], torch.randn_like(ours)
    gradients = [torch.autograd.grad(y, inputs, slope, retain_graph=True) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=0, atol=30 * atol)


@pytest.mark.parametrize("shape", GRIDS, ids=str)
def test_the_index_of_swin_and_beit(shape):
    swin = modeling("swin").SwinRelativePositionBias(1, shape)
    assert GridDistances(shape).index().ravel().tolist() == swin.relative_position_index.tolist()
    beit = modeling("beit").BeitRelativePositionBias.generate_relative_position_index(shape)
    assert GridDistances(shape, prefix=1).index().tolist() == beit.tolist()


@pytest.mark.parametrize("buckets", [4, 5, 6, 8, 10, 14, 16, 18, 32, 33, 64, 100, 128, 256, 512])
def test_the_index_of_deberta(buckets):
    """Where max_distance − 1 is a power times the exact range, edges fall on whole distances."""
    exact = buckets // 2
    powers = [exact * ratio + 1 for ratio in (2, 3, 4, 8, 9, 16, 27, 64, 81)]
    for farthest in [exact + 2, buckets + 1, 300, 512, 1000, 1024, 4096, *powers]:
        # These would put the last bucket millions of positions away.
        if buckets == 5 and farthest > 512:
            continue
        distance = torch.cat([torch.arange(3 * farthest), torch.tensor([10**7, 2**40])])
        query_minus_key = torch.cat([distance, -distance])
        bucket = modeling("deberta_v2").make_log_bucket_position(query_minus_key, buckets, farthest)
        theirs = (bucket.long() + buckets).clamp(0, 2 * buckets - 1)
        ours = LogBuckets(buckets, farthest).index(query_minus_key, 1)[:, 0]
        assert torch.equal(ours, theirs), farthest


def test_swin():
    layer = modeling("swin").SwinAttention(transformers.SwinConfig(**SIZES), WIDTH, HEADS, 4)
    layer, x = randomized(layer), tokens(16)
    bias = RelativeBias(HEADS, GridDistances((4, 4)))
    bias.weight = layer.relative_position_bias.relative_position_bias_table
    q, k, v = (split(project(x)) for project in (layer.q_proj, layer.k_proj, layer.v_proj))
    ours = layer.o_proj(attend(q @ k.mT / DIM**0.5 + bias(), v))
    # This layer takes its softmax in float32.
    assert_same_layer(ours, layer(x)[0], x, layer, atol=1e-5)


def test_beit():
    config, beit = transformers.BeitConfig(image_size=8, patch_size=2, **SIZES), modeling("beit")
    layer, x = randomized(beit.BeitAttention(config)), tokens(17)
    theirs = randomized(beit.BeitRelativePositionBias(config))
    table = theirs.relative_position_bias_table
    q, k, v = (split(project(x)) for project in (layer.q_proj, layer.k_proj, layer.v_proj))
    bias = GridDistances((4, 4), prefix=1).bias(table)
    ours = layer.o_proj(attend(q @ k.mT / DIM**0.5 + bias, v))
    assert_same_layer(ours, layer(x, theirs((4, 4)))[0], x, layer, table, atol=1e-5)


@pytest.mark.parametrize(("height", "width"), [(4, 4), (3, 5)])
def test_sam(height, width):
    layer = modeling("sam").SamVisionAttention(transformers.SamVisionConfig(**SIZES), height)
    layer.rel_pos_w = torch.nn.Parameter(torch.empty(2 * width - 1, DIM))
    layer, x = randomized(layer), tokens(height, width)
    q, k, v = map(split, layer.qkv(x.flatten(1, 2)).chunk(3, -1))
    token = torch.arange(height * width)
    down, across = ClippedDistances(height - 1, height - 1), ClippedDistances(width - 1, width - 1)
    rows = down.scores(q, layer.rel_pos_h.flip(0), token // width, height)
    columns = across.scores(q, layer.rel_pos_w.flip(0), token % width, width)
    bias = (rows[..., :, None] + columns[..., None, :]).flatten(-2)
    ours = layer.proj(attend(q @ k.mT / DIM**0.5 + bias, v))
    assert_same_layer(ours, layer(x)[0].flatten(1, 2), x, layer, atol=1e-5)


@pytest.mark.parametrize(("buckets", "shared"), [(8, True), (8, False), (-1, False)])
def test_deberta_v2(buckets, shared):
    config = transformers.DebertaV2Config(
        relative_attention=True,
        position_buckets=buckets,
        max_relative_positions=12,
        pos_att_type=["c2p", "p2c"],
        share_att_key=shared,
        **SIZES,
    )
    layer, x = randomized(modeling("deberta_v2").DisentangledSelfAttention(config)), tokens(30)
    embeddings = tokens(2 * layer.pos_ebd_size)[0]
    scheme = LogBuckets(8, 12) if buckets > 0 else ClippedDistances(11, 12)
    table = embeddings if buckets > 0 else embeddings.flip(0)
    q, k, v = (split(p(x)) for p in (layer.query_proj, layer.key_proj, layer.value_proj))
    to_keys = layer.key_proj if shared else layer.pos_key_proj
    to_queries = layer.query_proj if shared else layer.pos_query_proj
    scores = q @ k.mT + scheme.scores(q, split(to_keys(table)))
    scores = scores + scheme.key_scores(k, split(to_queries(table)))
    # The layer computes its scale in float32.
    ours = attend(scores / torch.tensor(3.0 * DIM).sqrt(), v)
    theirs = layer(x, torch.ones(2, 1, 30, 30), rel_embeddings=embeddings)[0]
    assert_same_layer(ours, theirs, x, layer, embeddings)


def test_the_first_deberta():
    config = transformers.DebertaConfig(
        relative_attention=True, max_relative_positions=6, pos_att_type=["c2p", "p2c"], **SIZES
    )
    layer, x = randomized(modeling("deberta").DisentangledSelfAttention(config)), tokens(15)
    embeddings, scheme = tokens(12)[0], ClippedDistances(5, 6)
    q, k, v = layer.in_proj(x).unflatten(-1, (HEADS, -1)).transpose(1, 2).chunk(3, -1)
    q, v = q + layer.q_bias.view(HEADS, 1, DIM), v + layer.v_bias.view(HEADS, 1, DIM)
    scores = q @ k.mT + scheme.scores(q, split(layer.pos_proj(embeddings.flip(0))))
    scores = scores + scheme.key_scores(k, split(layer.pos_q_proj(embeddings.flip(0))))
    ours = attend(scores / torch.tensor(3.0 * DIM).sqrt(), v)
    distances = modeling("deberta").build_relative_position(q, k)
    theirs = layer(x, torch.ones(2, 1, 15, 15), False, None, distances, embeddings)[0]
    assert_same_layer(ours, theirs, x, layer, embeddings)


@pytest.mark.parametrize(("length", "reach"), [(9, 8), (9, 40), (70, 200)])
def test_conformer(length, reach):
    config = transformers.Wav2Vec2ConformerConfig(position_embeddings_type="relative", **SIZES)
    conformer = modeling("wav2vec2_conformer")
    layer, x = randomized(conformer.Wav2Vec2ConformerSelfAttention(config)), tokens(length)
    waves = Sinusoidal(WIDTH)(torch.arange(reach, -reach - 1, -1), like=x)
    q, k, v = (split(project(x)) for project in (layer.linear_q, layer.linear_k, layer.linear_v))
    table, scheme = split(layer.linear_pos(waves)), ClippedDistances(reach, reach)
    scores = (q + layer.pos_bias_u[:, None]) @ k.mT
    scores = scores + scheme.scores(q + layer.pos_bias_v[:, None], table)
    ours = layer.linear_out(attend(scores / DIM**0.5, v))
    theirs = layer(x, None, conformer.Wav2Vec2ConformerRelPositionalEmbedding(config)(x))[0]
    # Its sinusoid is computed in float32.
    assert_same_layer(ours, theirs, x, layer, atol=1e-7 * length + 1e-5)


@pytest.mark.parametrize(("left", "right"), list(itertools.product([0, 5, 64], [0, 8])))
def test_w2v_bert(left, right):
    config = transformers.Wav2Vec2BertConfig(
        left_max_position_embeddings=left, right_max_position_embeddings=right, **SIZES
    )
    layer, x = randomized(modeling("wav2vec2_bert").Wav2Vec2BertSelfAttention(config)), tokens(20)
    q, k, v = (split(project(x)) for project in (layer.linear_q, layer.linear_k, layer.linear_v))
    scores = q @ k.mT + ClippedDistances(left, right).scores(q, layer.distance_embedding.weight)
    assert_same_layer(layer.linear_out(attend(scores / DIM**0.5, v)), layer(x)[0], x, layer)
