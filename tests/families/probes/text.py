"""Models of text, of time series and of molecules."""

import copy
import inspect
from unittest import mock

import torch
from families.blueprint import config_of
from families.observations import Index, Rows, Slopes
from families.probes import SETTINGS, probe, unrelated
from families.probes.common import counting

_DISENTANGLED = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
SETTINGS["deberta"] = _DISENTANGLED
SETTINGS["deberta-v2"] = _DISENTANGLED | {"position_buckets": 256}
SETTINGS["falcon"] = {"alibi": True}

unrelated("a linear layer under another name", r"Conv1D\.weight")


def remade(module, **changes):
    """The module, made for real from its config with these changes."""
    config = copy.deepcopy(config_of(module))
    for key, value in changes.items():
        setattr(config, key, value)
    return type(module)(config).eval()


@probe(r"(Marian|Pegasus)SinusoidalPositionalEmbedding", covers="weight")
def marian_table(module):
    short = type(module)(20, module.embedding_dim)
    short.weight.copy_(short.create_weight())
    yield Rows(torch.arange(20), short((1, 20)))


@probe("Deberta(V2)?Encoder", covers=r"rel_embeddings|layer\.\d+\.attention\.self")
def disentangled(module):
    """With one channel and weights of 1, a score is the number of the row that it read."""
    if not module.relative_attention:
        return
    encoder = remade(module, hidden_size=1, num_attention_heads=1, num_hidden_layers=1)
    attention, rows = encoder.layer[0].attention.self, encoder.rel_embeddings.num_embeddings
    for name, weight in attention.named_parameters():
        weight.fill_(name.endswith("weight"))
    is_first = hasattr(attention, "disentangled_att_bias")
    score = attention.disentangled_att_bias if is_first else attention.disentangled_attention_bias
    ones = torch.ones((1, 1, 600, 1) if is_first else (1, 600, 1))
    # Without buckets the table counts query − key, so its rows are the scheme's in reverse.
    has_buckets = getattr(encoder, "position_buckets", 0) > 0
    table = counting(rows) if has_buckets else counting(rows).flip(0)
    for query, key in ((ones, 0 * ones), (0 * ones, ones)):
        scores = torch.as_tensor(score(query, key, encoder.get_rel_pos(ones), table, 1))
        if scores.any():
            yield Index(rows, scores.squeeze())


@probe("(Bloom|Falcon)Model")
def alibi(module):
    if getattr(module, "use_alibi", True):
        build = inspect.getmodule(module).build_alibi_tensor
        # Falcon rounds its slopes to bfloat16.
        with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.float):
            bias = build(torch.ones(1, 2), module.num_heads, torch.float32)
        yield Slopes(bias.diff())


@probe("MptModel")
def mpt_alibi(module):
    yield Slopes(module.build_mpt_alibi_tensor(module.num_heads, 2).diff())
