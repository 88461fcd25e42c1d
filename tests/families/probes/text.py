"""Models of text, of time series and of molecules."""

import copy
import inspect
from unittest import mock

import torch
from families.blueprint import config_of, real
from families.observations import Index, Mechanism, Rotation, Rows, Slopes, Table
from families.probes import SETTINGS, VARIANTS, probe, tables, unrelated
from families.probes.common import counting

_DISENTANGLED = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
SETTINGS["deberta"] = _DISENTANGLED
SETTINGS["deberta-v2"] = _DISENTANGLED | {"position_buckets": 256}
VARIANTS["deberta-v2"] = [{"conv_kernel_size": 3}]
VARIANTS["granitemoehybrid"] = [{"position_embedding_type": word} for word in ("nope", None)]
VARIANTS["zamba2"] = [{"use_mem_rope": False}]
SETTINGS["gemma4_assistant"] = {
    "text_config": {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}
}
SETTINGS["longt5"] = {"encoder_attention_type": "transient-global"}
for _name in ("autoformer", "informer", "time_series_transformer"):
    SETTINGS[_name] = {"prediction_length": 24}

tables(
    r"CanineEmbeddings\.char_position_embeddings",
    r"PositionEmbeddings\.embedding",
    r"TapasEmbeddings\.token_type_embeddings_[12]",
)
unrelated(
    "the embeddings of tokens, under other names",
    r"(FalconMamba|Mamba2?|NemotronH|Rwkv|xLSTM)Model\.embeddings",
    r"GPTNeoX(Japanese)?Model\.embed_in",
    r"(CTRLModel\.w|OpenAIGPTModel\.tokens_embed|CpmAntModel\.input_embedding)",
    r"(XLM|Flaubert)Model\.embeddings",
    r"BltModel\.encoder_hash_tok_embedding",
    r"CanineEmbeddings\.HashBucketCodepointEmbedder_\d+",
    r"LukeEntityEmbeddings\.entity_embeddings",
    r"RoCBertEmbeddings\.(pronunciation|shape)_embed",
)
unrelated(
    "the embeddings of a segment, a language, a task, a stream or a kind of series",
    r"CpmAntModel\.segment_embedding",
    r"(XLM|Flaubert)Model\.lang_embeddings",
    r"ErnieEmbeddings\.task_type_embeddings",
    r"ProphetNetDecoder\.ngram_embeddings",
    r"TimesFmModel\.freq_emb",
    r"(Autoformer|Informer|TimeSeries)FeatureEmbedder\.embedders",
    r"(XLNetRelative|FunnelRelMultihead)Attention\.(seg_embed|r_s_bias)",
)
unrelated(
    "a segment, an earlier answer, or how the value in a cell compares with others",
    r"TapasEmbeddings\.token_type_embeddings_[03-6]",
)
unrelated(
    "tokens that are the same in each input",
    r"EvollaSequenceCompressorResampler\.latents",
    r"PegasusXEncoder\.embed_global",
    r"MvpPrompt\.prompt_embedding",
)
unrelated(
    "linear layers under other names",
    r"Conv1D\.weight",
    r"GroupedLinearLayer\.weight",
    r"DogeCDMoE\.(up|down)_embed",
    r"QuantLinear\.weight(_integer)?",
    r"XLNetRelativeAttention\.[qkvo]",
    r"RecurrentGemmaRglru\.(input|recurrent)_gate_(weight|bias)",
    r"ZambaMambaMixer\.(x_proj_weight|dt_proj_weight|dt_proj_bias|D)",
)
unrelated("code that builds masks, and a stored mask", "LongT5Stack", r"Attention\.bias")


def remade(module, **changes):
    """The module, made for real from its config with these changes."""
    config = copy.deepcopy(config_of(module))
    for key, value in changes.items():
        setattr(config, key, value)
    return type(module)(config).eval()


@probe(
    "(Marian|Pegasus|Autoformer|Informer|TimeSeries)SinusoidalPositionalEmbedding", covers="weight"
)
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


@probe("(DistilBert|XLM|Flaubert)Model", covers=r"(embeddings\.)?position_embeddings")
def optional_sinusoids(module):
    config = module.config
    if getattr(config, "sinusoidal_pos_embds", 0) or getattr(config, "sinusoidal_embeddings", 0):
        short = remade(module, vocab_size=8, n_layers=0, max_position_embeddings=20)
        yield Rows(torch.arange(20), _table_in(short))
    else:
        yield Table(tuple(_table_in(module).shape))


def _table_in(model):
    return next(weight for name, weight in model.named_parameters() if "position_emb" in name)


@probe("CTRLModel", covers="pos_encoding")
def ctrl_table(module):
    short = remade(module, vocab_size=8, n_layer=0, n_positions=20)
    yield Rows(torch.arange(20), short.pos_encoding)


@probe("XGLMSinusoidalPositionalEmbedding", covers="weights")
def xglm_table(module):
    yield Rows(torch.arange(20), real(module)(torch.arange(20)[None])[0])


@probe("FSMT(En|De)coder", covers="embed_positions")
def fsmt_table(module):
    """A table that is too short for its input fills itself anew."""
    table, padding = module.embed_positions, module.embed_positions.padding_idx
    short = type(table)(padding + 1, table.embedding_dim, padding)
    yield Rows(torch.arange(20), short(torch.full((1, 20), padding + 1))[0])


@probe("PegasusXSinusoidalPositionalEmbedding")
def pegasus_x_table(module):
    yield Rows(torch.arange(20), module(torch.zeros(1, 20, 1))[0])


@probe("TimesFmPositionalEmbedding")
def timesfm_table(module):
    yield Rows(torch.arange(20), real(module)(20)[0])


@probe("PatchTS(T|Mixer)PositionalEncoding", covers="position_enc")
def standardised_table(module):
    table = real(module).position_enc
    if table.requires_grad:
        yield Table(tuple(table.shape))
        return
    assert abs(table.mean()) < 1e-6 and abs(table.std() - 0.1) < 1e-6
    # The first row began as a sine of 0 and a cosine of 1, which shows the shift and the scale.
    zero, one = table[0, :2].double()
    yield Rows(torch.arange(len(table)), (table - zero) / (one - zero))


@probe("(Mra|Nystromformer|Yoso)Embeddings", covers="position_embeddings")
def shifted_table(module):
    first = remade(module, vocab_size=8, hidden_size=1).position_ids[0, 0]
    yield Table(tuple(module.position_embeddings.weight.shape), int(first))


@probe("IBertEmbeddings", covers="(word|position|token_type)_embeddings")
def quantised_table(module):
    count = inspect.getmodule(module).create_position_ids_from_input_ids
    first = count(torch.tensor([[module.padding_idx + 1]]), module.padding_idx)
    yield Table(tuple(module.position_embeddings.weight.shape), int(first))


@probe("AxialPositionEmbeddings", covers="weights")
def axial_tables(module):
    module = real(module)
    for table in module.weights:
        table.copy_(counting(*table.squeeze().shape).view_as(table))
        yield Table(tuple(table.squeeze().shape))
    positions = torch.arange(3 * module.axial_pos_shape[1])
    rows = module(positions[None])[0]
    assert torch.equal(rows[:, 0] * module.axial_pos_shape[1] + rows[:, -1], positions.float())


@probe("DecisionTransformerModel", covers="embed_timestep")
def episode_steps(module):
    small = remade(module, n_layer=1, hidden_size=4, n_head=1, state_dim=1, act_dim=1)
    read, steps = {}, torch.tensor([[3, 4, 5]])
    for table in (small.encoder.wpe, small.embed_timestep):
        table.register_forward_pre_hook(lambda table, given: read.update({table: given[0]}))
    ones = torch.ones(1, 3, 1)
    small(states=ones, actions=ones, returns_to_go=ones, timesteps=steps)
    assert not read[small.encoder.wpe].any() and torch.equal(read[small.embed_timestep], steps)
    yield Table(tuple(module.embed_timestep.weight.shape))


@probe("EvollaSaProtRotaryEmbedding")
def protein_rotation(module):
    if module.config.position_embedding_type == "rotary":
        module, positions = real(module), torch.arange(20)
        before = torch.randn(1, 1, 20, 2 * len(module.inv_freq))
        rotate = inspect.getmodule(module).apply_rotary_pos_emb
        after, _ = rotate(before, before, *module(before, positions[None]))
        yield Rotation(positions, before[0, 0], after[0, 0])


@probe("XLNetModel", covers=r"layer\.\d+\.rel_attn\.(r|r_[rw]_bias)")
def xlnet_distances(module):
    """The rows run from the distance of the number of keys downwards."""
    rows = module.relative_positional_encoding(qlen=7, klen=11)[:, 0]
    distances, limit = 11 - torch.arange(len(rows)), module.clamp_len
    yield Rows(distances.clamp(-limit, limit) if limit > 0 else distances, rows)


@probe("Funnel(En|De)coder", covers=r"attention_structure|(blocks|layers)[.\d]+attention\.r_\w+")
def funnel_distances(module):
    """With a unit query for each channel, the scores are the channels of each distance's row."""
    width = module.config.d_model
    config = copy.deepcopy(module.config)
    config.n_head, config.d_head = 1, width
    attention = inspect.getmodule(module).FunnelRelMultiheadAttention
    with mock.patch.object(torch.nn.Linear, "reset_parameters", lambda self: None):
        attention = attention(config, 0)
    attention.r_kernel.copy_(torch.eye(width)[:, None])
    attention.r_r_bias.zero_()
    structure = module.attention_structure
    length = 2 ** len(config.block_sizes)
    rows = structure.get_position_embeds(length, torch.float32, "cpu")
    queries = torch.eye(width)[:, None, None].expand(-1, length, 1, -1)
    scores = attention.relative_positional_attention(rows, queries, length)
    distances = torch.arange(length)[:, None] - torch.arange(length)
    yield Rows(distances.flatten(), scores.reshape(width, -1).T)


@probe("MPNetEncoder", covers="relative_attention_bias")
def mpnet_buckets(module):
    module = remade(module, num_hidden_layers=0)
    table = module.relative_attention_bias
    table.weight = counting(table.num_embeddings)
    yield Index(table.num_embeddings, module.compute_position_bias(torch.ones(1, 300))[0, 0])


@probe("LongT5(Local|TransientGlobal)Attention", covers="(global_)?relative_attention_bias")
def local_buckets(module):
    """A block of queries sees three blocks of keys, of which the middle one is its own."""
    if not module.has_relative_attention_bias:
        return
    module, rows = real(module), module.relative_attention_bias.num_embeddings
    module.relative_attention_bias.weight = counting(rows)
    yield Index(rows, module.compute_bias(300)[0, 0, 0, :, 300:600])
    if hasattr(module, "global_relative_attention_bias"):
        module.global_relative_attention_bias.weight, module.global_block_size = counting(rows), 2
        bias = module.compute_side_bias(torch.ones(1, 600), torch.ones(1, 300))
        yield Index(rows, bias[0, 0, ::2])


@probe("CpmAntSegmentPositionEmbedding", covers="relative_attention_bias")
def buckets_within_a_segment(module):
    module, positions = real(module), torch.arange(600)[None]
    module.relative_attention_bias = counting(len(module.relative_attention_bias))
    first, second = torch.zeros_like(positions), torch.ones_like(positions)
    assert len(module(positions, positions, first, second).unique()) == 1
    yield Index(module.num_buckets, module(positions, positions, first, first)[0, 0])


@probe("ProphetNetDecoder", covers=r"layers\.\d+\.self_attn")
def prophetnet_buckets(module):
    index, _ = module.compute_buffered_relative_buckets(torch.ones(1, 300))
    attention = module.layers[0].self_attn
    yield Index(
        attention.relative_pos_embeddings.out_features // attention.num_attn_heads, index[0]
    )


@probe("MiniMaxLightningAttention", covers=r"\w+_decay")
def lightning_decay(module):
    rates = module.get_slope_rate("cpu").double()
    weights = module.decay_factors(rates)[2][0, :, :8, :8]
    distances = torch.arange(8)[:, None] - torch.arange(8)
    assert (rates > 0).all() and len(rates.unique()) == module.num_attention_heads
    torch.testing.assert_close(weights, (weights[:, 1:2, :1] ** distances).tril())
    yield Mechanism("decay")


@probe("DeepseekV4(Compressor|Indexer)", covers="position_bias")
def pooling_gates(module):
    """A large bias for one place makes each group's summary the token in that place."""
    size, compress = len(module.position_bias), inspect.getmodule(module).compress_kv
    tokens, bias = torch.arange(3.0 * size).view(1, -1, 1), torch.zeros(size, 1)
    bias[1] = 100
    pooled = compress(tokens, 0 * tokens, bias, torch.arange(3 * size + 1)[None])[0]
    torch.testing.assert_close(pooled[:, :3], tokens[:, 1::size])
    yield Mechanism("pooling_gates")


@probe("BeamModel")
def beam_temperature(module):
    """The factor on the queries is a trait, so there is nothing to yield."""
    factors = inspect.getmodule(module).compute_attention_scaling(torch.tensor([[2047, 6143]]))
    torch.testing.assert_close(factors.flatten() ** 10, torch.tensor([2.0, 4.0]))
    yield from ()
