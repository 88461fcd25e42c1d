"""Choosing the device, and refusing a run that its memory cannot hold."""

from typing import Any

import torch

from posenc import _checks
from posenc._errors import TooLargeError
from posenc.lab._measure.checkpoint import Checkpoint
from posenc.lab._measure.scoring import CHUNK


def choose_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def check_memory(checkpoint: Checkpoint, length: int, device: torch.device) -> None:
    """Refuse a run whose weights and largest temporaries exceed the device's memory."""
    itemsize = checkpoint.dtype_on(device).itemsize
    weights = itemsize * checkpoint.outline.num_parameters()
    needed = weights + _working_bytes(checkpoint.outline, length, itemsize)
    is_cuda = device.type == "cuda"
    room = torch.cuda.mem_get_info(device)[0] if is_cuda else _checks.total_memory()
    if needed > room:
        way = "use a smaller model" if weights > room else "give a smaller --length"
        raise TooLargeError(
            f"{checkpoint.name} needs about {needed / 1e9:,.1f} GB at --length {length:,}, of "
            f"which the weights take {weights / 1e9:,.1f} GB, and "
            f"{'the GPU has' if is_cuda else 'this machine has'} {room / 1e9:,.1f} GB; {way}, or "
            "a machine with more memory"
        )


def _working_bytes(model: Any, length: int, itemsize: int) -> int:
    """Estimate the memory that one layer and one chunk of logits hold."""
    config = model.config.get_text_config()
    vocabulary, width = model.get_input_embeddings().weight.shape
    inner = getattr(config, "intermediate_size", None)
    for_each_token = itemsize * (6 * width + 2 * (inner if isinstance(inner, int) else 4 * width))
    if config._attn_implementation == "eager":
        # Each head has its scores, their masked copy and their softmax, for every pair of tokens.
        for_each_pair = 3 * itemsize * getattr(config, "num_attention_heads", 0)
    else:
        # A fused attention needs a mask only for a sliding window.
        for_each_pair = 1 + itemsize if getattr(config, "sliding_window", None) else 0
    return int(length * for_each_token + length**2 * for_each_pair + 2 * 4 * CHUNK * vocabulary)
