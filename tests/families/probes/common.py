"""What many families have in common."""

import torch
from families.blueprint import real
from families.observations import Index, Mechanism, Rows
from families.probes import probe, tables, unrelated

tables(
    r"\w+\.(position(al|s)?_embed(dings?|s)?|pos_emb(ed)?|embed_positions|wpe)",
    r"\w+\.absolute_pos(ition)?_embed(dings?)?",
)
unrelated(
    "the embeddings of tokens and of their types",
    r"\w+\.(embed_tokens\w*|word_embeddings?|tok(en)?_embeddings?|token_type_embeddings|wte|shared)",
)
unrelated("experts and their routers", r"\w*(Experts?|Router|Gate|Gating)\w*\.\w+")
unrelated("tokens that are the same in each input", r"\w+\.(register|query|mask|cls)_tokens?")
unrelated("state-space layers", r"\w+\.A_log")
unrelated("codebooks", r"\w*(Codebook|Quantizer?)\w*\.\w+")
unrelated("an activation that is periodic in its input", r"\w*Snake\w*")
unrelated("a loss, and the phases of a waveform", r"\w+(Loss|ISTFTHead)")
unrelated("the step of a diffusion, which is the same for every token", r"\w+Timestep\w*")
unrelated("the mixing of several residual streams", r"\w+\.(hc_)?fn")


def counting(rows, width=1):
    """A table whose every value is the number of its row, so that a lookup shows its index."""
    return torch.nn.Parameter(torch.arange(float(rows))[:, None].repeat(1, width))


@probe(
    r"(T5|MT5|UMT5|LongT5|SwitchTransformers|Pop2Piano|Pix2StructText)Attention",
    covers="relative_attention_bias",
)
def t5_buckets(module):
    if hasattr(module, "relative_attention_bias"):
        module = real(module)
        table = module.relative_attention_bias
        table.weight = counting(table.num_embeddings)
        yield Index(table.num_embeddings, module.compute_bias(300, 300)[0, 0])


@probe(r"\w+PositionalConv(Embedding|Layer)", covers="conv")
def convolution(module):
    layers = [part for part in module.modules() if isinstance(part, torch.nn.modules.conv._ConvNd)]
    if any(max(layer.kernel_size) > 1 for layer in layers):
        yield Mechanism("convolution")


@probe(r"(M2M100|NllbMoe|Speech2Text|TrOCR)SinusoidalPositionalEmbedding", covers="weights")
def after_padding(module):
    module = real(module)
    tokens = torch.full((1, 20), module.padding_idx + 1)
    yield Rows(torch.arange(20), module(tokens)[0])


@probe(
    r"(Sam|SamHQ|GotOcr2|SLANeXt|PPFormulaNet|PPChart2Table|DeepseekOcr2Sam|UnlimitedOcrSam)"
    r"Vision(Sdpa)?Attention",
    covers="rel_pos_[hw]",
)
def decomposed_bias(module):
    """The tables count query − key, so their rows are the scheme's in reverse."""
    for table in (module.rel_pos_h, module.rel_pos_w) if module.use_rel_pos else ():
        rows, side = len(table), (len(table) + 1) // 2
        yield Index(rows, module.get_rel_pos(side, side, counting(rows).flip(0))[..., 0])
