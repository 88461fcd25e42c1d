"""The relative terms of w2v-BERT and of a Conformer, beside transformers' own."""

from functools import partial

import torch
from transformers import Wav2Vec2BertConfig
from transformers.models.wav2vec2_bert import modeling_wav2vec2_bert as peer

import posenc
from benchmarks.timing import Cases

LENGTH = 900


def scores(device: str) -> Cases:
    """Each contender gives the scaled term. Scaling q is cheaper than scaling the result."""
    torch.set_grad_enabled(False)
    config = Wav2Vec2BertConfig()
    layer = peer.Wav2Vec2BertSelfAttention(config).to(device)
    x = torch.randn(1, LENGTH, config.hidden_size, device=device)
    q = x.unflatten(-1, (layer.num_heads, -1)).transpose(1, 2)
    shaw = posenc.ClippedDistances(
        config.left_max_position_embeddings, config.right_max_position_embeddings
    )
    contenders = {
        "posenc": lambda: shaw.scores(q * layer.scaling, layer.distance_embedding.weight),
        "transformers": partial(peer._apply_relative_key_position_encoding, layer, q, q),
    }
    torch.testing.assert_close(contenders["posenc"](), contenders["transformers"]()[1])
    yield f"Shaw, L = {LENGTH}", contenders

    config = Wav2Vec2BertConfig(position_embeddings_type="relative")
    xl = peer.Wav2Vec2BertSelfAttention(config).to(device)
    waves = peer.Wav2Vec2BertRelPositionalEmbedding(config).to(device)(x)

    def conformer() -> torch.Tensor:
        table = xl.linear_pos(waves[0]).unflatten(-1, (xl.num_heads, -1)).transpose(0, 1)
        biased = (q + xl.pos_bias_v[:, None]) * xl.scaling
        return posenc.ClippedDistances(LENGTH - 1, LENGTH - 1).scores(biased, table)

    theirs = partial(peer._apply_relative_position_encoding, xl, q, q, waves)
    torch.testing.assert_close(conformer(), theirs()[1])
    yield f"Conformer, L = {LENGTH}", {"posenc": conformer, "transformers": theirs}
