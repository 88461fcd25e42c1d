"""Tiny Qwen-VL models, and batches as their processors would give them."""

import functools

import pytest
from peers.oracles import modeling

torch = pytest.importorskip("torch")

FAMILIES = {"qwen2_vl": "Qwen2VL", "qwen2_5_vl": "Qwen2_5_VL", "qwen3_vl": "Qwen3VL"}
IMAGE, VIDEO = 1, 2


@functools.cache
def tiny(family, merge=2):
    source, name = modeling(family), FAMILIES[family]
    rope = {"rope_type": "default", "rope_theta": 50.0, "mrope_section": [4, 2, 2]}
    text = {"vocab_size": 16, "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 1}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "rope_parameters": rope}
    text |= {"bos_token_id": None, "eos_token_id": None, "initializer_range": 0.3}
    vision = {"depth": 1, "hidden_size": 32, "num_heads": 2, "patch_size": 1}
    vision |= {"spatial_merge_size": merge, "initializer_range": 0.3}
    if family == "qwen2_vl":
        vision |= {"embed_dim": 32}
    else:
        vision |= {"out_hidden_size": 32, "intermediate_size": 16}
    if family == "qwen2_5_vl":
        vision |= {"tokens_per_second": 25}
    if family == "qwen3_vl":
        text |= {"head_dim": 16}
        vision |= {"deepstack_visual_indexes": [], "num_position_embeddings": 16}
    config = getattr(source, f"{name}Config")(
        text_config=text, vision_config=vision, image_token_id=IMAGE, video_token_id=VIDEO
    )
    torch.manual_seed(0)
    return getattr(source, f"{name}Model")(config).eval().requires_grad_(False)


def batch(family, prompts, merge=2, left=True):
    """A prompt is a list of numbers of text tokens, and of (kind, sizes in tokens, seconds)."""
    rows, grids, seconds = [], {IMAGE: [], VIDEO: []}, []
    for prompt in prompts:
        rows.append([])
        for part in prompt:
            if isinstance(part, int):
                rows[-1] += [0] * part
                continue
            kind, (frames, height, width), interval = part
            timestamp = [0, 0] if family == "qwen3_vl" and kind == VIDEO else []
            rows[-1] += (timestamp + [kind] * height * width) * frames
            grids[kind].append((frames, height * merge, width * merge))
            seconds += [interval] * (kind == VIDEO)
    pad = functools.partial(
        torch.nn.utils.rnn.pad_sequence, batch_first=True, padding_side="left" if left else "right"
    )
    kinds = pad([torch.tensor(row) for row in rows])
    inputs = {
        "input_ids": torch.where(kinds == 0, 3 + torch.arange(kinds.shape[1]) % 13, kinds),
        "mm_token_type_ids": kinds,
        "attention_mask": pad([torch.ones(len(row), dtype=torch.int64) for row in rows]),
    }
    for kind, name in ((IMAGE, "image_grid_thw"), (VIDEO, "video_grid_thw")):
        if grids[kind]:
            inputs[name] = torch.tensor(grids[kind])
    if seconds and family == "qwen2_5_vl":
        inputs["second_per_grid_ts"] = torch.tensor(seconds)
    return inputs
