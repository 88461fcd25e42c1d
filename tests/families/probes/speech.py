"""Models of speech and music, and their parts."""

import copy
import inspect
from types import SimpleNamespace

import torch
from configs.sweep import _REPAIRS
from families.blueprint import real, transformers
from families.observations import Index, Mechanism, Rotation, Rows
from families.observations import Table as Stored
from families.probes import CLASSES, SETTINGS, VARIANTS, probe, tables, unrelated
from families.probes.common import after_padding, counting
from families.probes.text import disentangled, remade

LENGTH = 20
STEPS = torch.arange(LENGTH)
# A Conformer has a row of sinusoids for each of these distances.
DISTANCES = torch.arange(LENGTH - 1, -LENGTH, -1)

# The rotary sweep has the other setting of these three.
SETTINGS["wav2vec2-bert"] = {"position_embeddings_type": "relative_key"}
SETTINGS["wav2vec2-conformer"] = {"position_embeddings_type": "relative"}
SETTINGS["seamless_m4t"] = {"position_embeddings_type": "relative"}
SETTINGS["bark"] = {
    "coarse_acoustics_config": {"block_size": 512, "hidden_size": 384},
    "fine_acoustics_config": {"block_size": 256},
}
SETTINGS["qwen3_omni_moe_thinker"] = {"text_config": _REPAIRS["qwen3_omni_moe_text"]}
SETTINGS["qwen3_omni_moe"] = {
    "thinker_config": SETTINGS["qwen3_omni_moe_thinker"],
    "talker_config": {
        "text_config": _REPAIRS["qwen3_omni_moe_talker_text"],
        "spatial_merge_size": 2,
    },
}


def _saved_class(default):
    return lambda config: getattr(transformers, (config.architectures or [default])[0])(config)


CLASSES["seamless_m4t"] = _saved_class("SeamlessM4TModel")
CLASSES["seamless_m4t_v2"] = _saved_class("SeamlessM4Tv2Model")
CLASSES["speecht5"] = _saved_class("SpeechT5ForSpeechToSpeech")
CLASSES["voxtral_realtime_text"] = "VoxtralRealtimeTextModel"
VARIANTS["speecht5"] = [
    {"architectures": [f"SpeechT5For{task}"]} for task in ("SpeechToText", "TextToSpeech")
]
VARIANTS["seamless_m4t"] = [{"architectures": ["SeamlessM4TForSpeechToText"]}]
VARIANTS["seamless_m4t_v2"] = [
    {"architectures": [f"SeamlessM4Tv2For{task}"]} for task in ("SpeechToText", "TextToSpeech")
]
VARIANTS["speech-encoder-decoder"] = [
    {"encoder": {"model_type": "wavlm"}, "decoder": {"model_type": "mbart", "d_model": 512}}
]
VARIANTS["xcodec"] = [{"semantic_model_config": {"model_type": "wavlm"}}]
VARIANTS["vits"] = [{"num_speakers": 2, "speaker_embedding_size": 8}, {"window_size": 0}]
VARIANTS["wav2vec2-bert"] = VARIANTS["wav2vec2-conformer"] = [{"position_embeddings_type": None}]

tables(
    r"(Bark\w+Model|ClvpDecoder)\.position_embeds_layer",
    r"ClvpConditioningEncoder\.text_position_embedding",
    r"CohereAsrV2AlignmentHeadProjector\.subframe_embeddings",
)
unrelated(
    "the embeddings of tokens, characters and audio codes",
    r"(Bark\w+Model|ClvpDecoder)\.input_embeds_layers?",
    r"ClvpConditioningEncoder\.text_token_embedding",
    r"(Csm|HiggsAudioV2)\w+\.embed_(text|audio)_tokens",
    r"(DiaEncoder|\w+RNNTDecoder)\.embedding",
    r"(DiaMultiChannelEmbedding|FastSpeech2ConformerEncoder)\.embed",
    r"MoshiDepthDecoder\.text_embed_tokens",
    r"DiTCodecEmbedding\.codec_embed",
    r"Qwen2_5OmniAudioEncoder\.audio_bos_eos_token",
    r"Qwen3OmniMoe\w+\.code(c)?_embedding",
    r"SeamlessM4Tv2TextToUnitDecoder\.embed_char",
    r"SeamlessM4T(v2)?CodeHifiGan\.unit_embedding",
)
unrelated(
    "the embeddings of speakers, languages, composers and bandwidths",
    r"Nemotron3_5TranscribeSpeakerEmbedding(\.weight)?",
    r"GradiumPhononTTSModel\.num_speakers_embed",
    r"SeamlessM4T(v2)?CodeHifiGan\.(speaker|language)_embedding",
    r"VitsModel\.embed_speaker",
    r"Pop2PianoConcatEmbeddingToMel\.embedding",
    r"WavTokenizerAdaLayerNorm\.(scale|shift)",
)
unrelated(
    "the sinusoids of a diffusion's step, a delay or a speed, which are the same for every token",
    "SinusPositionEmbedding|VibeVoiceDiffusionHeadSinusoidalEmbedding",
    "VoxtralRealtimeTimeEmbedding|GradiumPhononTTSModel",
)
unrelated("it builds masks, and spaces the steps of a diffusion", "Qwen2_5OmniToken2WavDiTModel")
unrelated("the weights of each codebook", r"MoshiFlexibleLinear\.weight")
unrelated("codebooks", r"\w+FiniteScalarQuantization\.codebook")
unrelated(
    "the weights of a normalised convolution",
    r"(Encodec|WavTokenizer)Conv(Transpose)?1d\.conv",
    r"VitsWaveNet\.(in_layers|res_skip_layers|cond_layer)",
)
unrelated("learned queries", r"GraniteSpeech(Plus)?EncoderProjector\.query")
unrelated("it rotates only by angles that ClvpEncoder gives it", "ClvpSelfAttention")
unrelated(
    "code that only resizes a learned table, or picks its rows",
    "Qwen3OmniMoeVisionEncoder|Phi4MultimodalVisionEmbeddings",
)
unrelated("a learned factor on sinusoids", r"SeamlessM4Tv2TextToUnitDecoder\.pos_emb_alpha(_char)?")


def _noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def _with(module, **parts):
    """A copy of `module` that has these tensors or layers in place of its own."""
    changed = copy.copy(module)
    for store in ("_parameters", "_buffers", "_modules"):
        own = getattr(module, store)
        vars(changed)[store] = {name: parts.get(name, part) for name, part in own.items()}
    return changed


def _lookup(rows):
    return torch.nn.Embedding.from_pretrained(counting(rows))


@probe("WhisperEncoder", covers="embed_positions")
def whisper_table(module):
    """The model fills its table when it initialises its weights."""
    width = module.embed_positions.embedding_dim
    short = _with(module, embed_positions=torch.nn.Embedding(LENGTH, width))
    short._init_weights(short)
    yield Rows(STEPS, short.embed_positions.weight)


@probe("AudioFlamingo3Encoder|MossTranscribeDiarizeAudioModel", covers="embed_positions")
def frozen_table(module):
    assert not module.embed_positions.weight.requires_grad
    yield Stored(tuple(module.embed_positions.weight.shape))


@probe("SinusoidsPositionEmbedding", covers="positional_embedding")
def whisper_sinusoids(module):
    yield Rows(STEPS, type(module)(LENGTH, module.channels, module.max_timescale)(LENGTH))


@probe("FunAsrNanoPositionEmbedding", covers="positional_embedding")
def sinusoids_from_one(module):
    yield Rows(STEPS, real(module)(torch.zeros(1, LENGTH, 1)))


@probe("CanaryPositionalEmbedding", covers="positional_embedding")
def canary_sinusoids(module):
    yield Rows(STEPS, type(module)(LENGTH, module.channels)(STEPS))


@probe("Musicgen(Melody)?SinusoidalPositionalEmbedding", covers="weights")
def musicgen_sinusoids(module):
    """One takes (batch, codebooks, tokens), and the other (batch, tokens, dim)."""
    yield Rows(STEPS, type(module)(LENGTH, module.embedding_dim)(torch.zeros(1, LENGTH, LENGTH)))


@probe("(SeamlessM4T(v2)?|SpeechT5)SinusoidalPositionalEmbedding", covers="weights")
def short_after_padding(module):
    short = copy.copy(module)
    vars(short)["_made_with"] = (2 * LENGTH, module.embedding_dim, module.padding_idx), {}
    yield from after_padding(short)


@probe("SpeechT5ScaledPositionalEncoding", covers="pe")
def scaled_sinusoids(module):
    short = type(module)(0.0, module.dim, LENGTH)
    short.alpha.fill_(2)
    yield Rows(STEPS, short(torch.zeros(1, LENGTH, module.dim))[0] / 2)


@probe(r"(Parakeet|NemotronAsrStreaming)EncoderRelPositionalEncoding")
def distance_sinusoids(module):
    yield Rows(DISTANCES, real(module)(torch.zeros(1, LENGTH, 1))[0])


@probe(
    "(Wav2Vec2(Conformer|Bert)|SeamlessM4TConformer)RelPositionalEmbedding"
    "|FastSpeech2ConformerRelPositionalEncoding",
    covers="pe|pos_enc",
)
def cached_distance_sinusoids(module):
    """With no cache, it computes only the rows that its input needs."""
    rows = _with(module, pe=None, pos_enc=None)(torch.zeros(1, LENGTH, 1))
    yield Rows(DISTANCES, (rows[1] if isinstance(rows, tuple) else rows)[0])


def _assert_reads_query_minus_key(scores):
    assert torch.equal(scores[0, 0, :, :LENGTH], (STEPS[:, None] - STEPS).float())


@probe(
    "(ParakeetEncoder|NemotronAsrStreamingEncoder|FastSpeech2Conformer)Attention",
    covers="(pos_)?bias_[uv]|relative_k_proj|linear_pos",
)
def relative_shift(module):
    shift = getattr(module, "_rel_shift", None) or module.shift_relative_position_tensor
    _assert_reads_query_minus_key(shift(DISTANCES.float().expand(1, 1, LENGTH, -1)))
    yield from ()


@probe(
    "(Wav2Vec2(Conformer|Bert)|SeamlessM4T(v2)?Conformer)SelfAttention",
    covers="pos_bias_[uv]|linear_pos|distance_embedding",
)
def conformer_attention(module):
    if hasattr(module, "linear_pos"):
        zero, ones = torch.zeros(1, 1), torch.ones(1, 1, LENGTH, 1)
        plain = SimpleNamespace(
            linear_pos=torch.nn.Identity(), pos_bias_u=zero, pos_bias_v=zero, head_size=1, scaling=1
        )
        score = inspect.getmodule(module)._apply_relative_position_encoding
        _assert_reads_query_minus_key(score(plain, ones, ones, DISTANCES.float().view(1, -1, 1))[1])
    if hasattr(module, "distance_embedding"):
        module, read = real(module), []
        table = module.distance_embedding
        table.register_forward_pre_hook(lambda _, given: read.extend(given))
        module(torch.zeros(1, table.num_embeddings + 2, module.linear_q.in_features))
        yield Index(table.num_embeddings, read[0])


@probe("GraniteSpeech((Plus)?CTC|5)Encoder", covers=r"layers\.\d+\.\w+\.rel_pos_emb")
def block_distances(module):
    """The tables count query − key, so their rows are the scheme's in reverse."""
    index = torch.empty_like(module.attention_dists, device="cpu")
    module._init_weights(_with(module, attention_dists=index))
    inside = module.layers.modules()
    for rows in {part.num_embeddings for part in inside if isinstance(part, torch.nn.Embedding)}:
        yield Index(rows, rows - 1 - index)


@probe("SpeechT5RelativePositionalEncoding", covers="pe_k")
def speecht5_distances(module):
    """The table counts query − key, so its rows are the scheme's in reverse."""
    rows = module.pe_k.num_embeddings
    index = _with(module, pe_k=_lookup(rows))(torch.zeros(1, rows // 2 + 3))
    yield Index(rows, rows - 1 - index[..., 0])


@probe("Phi4MultimodalAudioRelativeAttentionBias", covers="bias_values")
def clipped_bias(module):
    if not module.symmetric:
        rows = module.bias_values.num_embeddings
        bias = _with(module, bias_values=_lookup(rows))(torch.zeros(1, rows // 2 + 3))
        yield Index(rows, bias[0, 0])


@probe("VitsAttention", covers="emb_rel_[kv]")
def windowed_distances(module):
    """Keys beyond the window read zeros, which count as one more row on each side."""
    for table in (module.emb_rel_k, module.emb_rel_v) if module.window_size else ():
        stored = table.shape[1]
        length = stored + 4
        by_distance = module._get_relative_embeddings(counting(stored)[None] + 1, length)
        by_distance = by_distance.mT.expand(1, length, -1)
        index = module._relative_position_to_absolute_position(by_distance)
        # The weights on values go back to the same distances.
        back = module._absolute_position_to_relative_position(index)
        assert torch.equal(back, by_distance * (back > 0))
        is_far_ahead = (index[0] == 0).triu()
        yield Index(stored + 2, index[0].masked_fill(is_far_ahead, stored + 1))


@probe("WavLMAttention", covers="rel_attn_embed|gru_rel_pos_(const|linear)")
def gated_buckets(module):
    if hasattr(module, "rel_attn_embed"):
        rows, length = module.rel_attn_embed.num_embeddings, min(module.max_distance + 9, 900)
        bias = _with(module, rel_attn_embed=_lookup(rows)).compute_bias(length, length)
        yield Index(rows, bias[0])


@probe("ClapAudioSelfAttention", covers="relative_position_bias_table")
def window_bias(module):
    yield Index(len(module.relative_position_bias_table), module.create_relative_position_index())


probe("SEWDTransformerEncoder", covers=r"rel_embeddings|layer\.\d+\.attention\.self")(disentangled)


@probe("ClvpEncoder", covers="rotary_pos_emb")
def rotated_values(module):
    """With no projections, a token that attends only to itself returns its rotated value."""
    if module.rotary_pos_emb is None:
        return
    same = dict.fromkeys(("q_proj", "k_proj", "v_proj", "out_proj"), torch.nn.Identity())
    attention = _with(module.layers[0].self_attn, **same)
    hidden, width = _noise(1, LENGTH, attention.embed_dim) / 4, attention.head_dim
    angles, alone = real(module.rotary_pos_emb)(hidden), torch.eye(LENGTH).log()[None, None]
    values = attention(hidden, angles, alone, STEPS[None])[0][0, :, :width]
    weights = attention(hidden, angles, None, STEPS[None])[1][0, 0]
    torch.testing.assert_close(weights, (attention.scale * values @ values.T).softmax(-1))
    yield Rotation(STEPS, hidden[0, :, :width], values)


@probe("Qwen3OmniMoeCode2WavTransformerModel", covers="rotary_emb")
def code2wav_rotation(module):
    before = _noise(1, 1, LENGTH, module.layers[0].self_attn.head_dim)
    cos, sin = real(module.rotary_emb)(before, STEPS[None])
    after = inspect.getmodule(module).apply_rotary_pos_emb(before, before, cos, sin)[0]
    yield Rotation(STEPS, before[0, 0], after[0, 0])


@probe("(Xcodec2|NeuCodec)Decoder", covers="rotary_emb")
def rotation_by_head(module):
    """Its attention is blind to order: reversed tokens give the reversed output."""
    sizes = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 8}
    decoder, calls = remade(module, **sizes), []
    layer = decoder.layers[0]
    hook = layer.register_forward_pre_hook(lambda _, *call: calls.append(call), with_kwargs=True)
    decoder(_noise(1, LENGTH, decoder.fc.in_features))
    hook.remove()
    (hidden,), options = calls[0]
    forward, backward = (layer(tokens, **options) for tokens in (hidden, hidden.flip(1)))
    torch.testing.assert_close(forward, backward.flip(1))
    yield from ()


@probe(r"(Encodec|WavTokenizer)LSTM|\w+RNNTDecoder")
def recurrence(module):
    if isinstance(module.lstm, torch.nn.RNNBase):
        yield Mechanism("recurrence")
