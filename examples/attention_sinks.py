"""An endless stream in a cache of fixed size, with attention sinks (Xiao et al., 2023).

The cache keeps the first few tokens, the sinks, and a window of the latest. Positions just grow,
so each key in the window is rotated once. Only the sinks move: at each step they are rotated
afresh, from unrotated copies, to the positions just before the window.

Needs posenc[hf].
"""

import torch
from torch.nn.functional import cross_entropy, scaled_dot_product_attention
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer
from transformers.models.gpt_neox.modeling_gpt_neox import apply_rotary_pos_emb

import posenc

NAME = "EleutherAI/pythia-70m"  # downloads EleutherAI/pythia-70m
SINKS, WINDOW = 4, 16
TEXT = (
    "The lighthouse keeper climbed the stairs every evening to light the lamp. From the top he "
    "could see the fishing boats coming back to the harbour, and the people waiting for them on "
    "the shore. When the last boat was in, he went down the stairs and made a cup of tea."
)

# In float32, this model's own sums are too noisy to show a small error in the angles.
model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float64)
ids = AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids
rope = posenc.read_config(model.config).only()


def append(kept, new):
    """Add one token, and drop the oldest of the window if that is full."""
    both = new if kept is None else torch.cat([kept, new], 2)
    return torch.cat([both[:, :, :SINKS], both[:, :, SINKS:][:, :, -WINDOW:]], 2)


def growing_positions(cache, q, k, position):
    """The recipe. The sinks are stored unrotated, and all later keys rotated."""
    is_sink = "keys" not in cache or cache["keys"].shape[2] < SINKS
    keys = cache["keys"] = append(cache.get("keys"), k if is_sink else rope(k, start=position))
    sinks = rope(keys[:, :, :SINKS], start=position + 1 - keys.shape[2])
    return rope(q, start=position), torch.cat([sinks, keys[:, :, SINKS:]], 2)


def whole_cache(cache, q, k, position):
    """The check, with no posenc: transformers rotates every key, by its place in the cache."""
    keys = cache["keys"] = append(cache.get("keys"), k)
    cos, sin = model.gpt_neox.rotary_emb(keys, torch.arange(keys.shape[2])[None])
    q, keys = apply_rotary_pos_emb(q.expand_as(keys), keys, cos, sin)
    return q[:, :, -1:], keys


@torch.no_grad()
def stream(rotate, start=0):
    """The log-probabilities after each token, with the tokens fed one at a time."""
    caches, states = {}, []

    def attend(layer, q, k, v, mask, **_):
        cache = caches.setdefault(layer, {})
        q, keys = rotate(cache, q, k, start + len(states))
        cache["values"] = append(cache.get("values"), v)
        return scaled_dot_product_attention(q, keys, cache["values"]).transpose(1, 2), None

    AttentionInterface.register("stream", attend)
    model.set_attn_implementation("stream")
    for token in ids.split(1, 1):
        # At position 0 the model's own rotation does nothing, so `attend` gets q and k unrotated.
        states.append(model.gpt_neox(token, position_ids=0 * token, use_cache=False)[0][0])
    return model.get_output_embeddings()(torch.cat(states)).log_softmax(-1)


with torch.no_grad():
    stock = model(ids[:, : SINKS + WINDOW]).logits[0].log_softmax(-1)
check = stream(whole_cache)
print(f"{ids.shape[1]} tokens in a cache of {SINKS} + {WINDOW}")
for start in (0, 10**15):
    ours = stream(growing_positions, start)
    early, always = (ours[: len(stock)] - stock).abs().max(), (ours - check).abs().max()
    print(f"From position {start:,}, the loss is {cross_entropy(ours[:-1], ids[0, 1:]):.4f}")
    print(f"  log-probabilities are within {early:.0e} of the stock model's until the cache fills")
    print(f"  and within {always:.0e} of rotating the whole cache at each step")
    assert early < 1e-4 and always < 1e-4
