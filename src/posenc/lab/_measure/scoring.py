"""Scoring tokens with a causal model, a chunk of logits at a time."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from posenc._errors import InvalidValueError

# The number of positions whose logits are in memory at once.
CHUNK = 256


def twin(model: Any) -> Any:
    """Return a copy of a model that shares its weights, and has its own config and buffers."""
    return copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})


@torch.inference_mode()
def score(model: Any, tokens: list[int], count: int) -> NDArray[np.float64]:
    """The loss in nats of each of the last `count` of `tokens`, which are read as one input."""
    losses = [
        torch.nn.functional.cross_entropy(logits.float(), wanted, reduction="none")
        for logits, wanted in _predictions(model, tokens, count)
    ]
    return np.asarray(torch.cat(losses).cpu().numpy(), np.float64)


@torch.inference_mode()
def completes(model: Any, tokens: list[int], count: int) -> bool:
    """Whether each of the last `count` of `tokens` is the first choice, as in greedy decoding."""
    chunks = _predictions(model, tokens, count)
    return all(torch.equal(logits.argmax(-1), wanted) for logits, wanted in chunks)


@torch.inference_mode()
def check_scoring(model: Any, tokens: list[int], name: str) -> None:
    """Refuse a model whose logits see later tokens, or cannot be made in chunks."""
    ids, half = torch.tensor(tokens, device=model.device), len(tokens) // 2
    other = torch.cat([ids[:half], ids[: len(ids) - half]])
    own, changed = (
        twin(model)(input_ids=each[None], use_cache=False).logits[0].float()
        for each in (ids, other)
    )
    if not own.isfinite().all():
        raise InvalidValueError(
            f"{name} gives logits that are not finite on a short input in {model.dtype}; check "
            "its weights"
        )
    # Matrix products of other shapes round differently, as do experts that get other tokens.
    slack = max(1e-3, 16 * torch.finfo(model.dtype).eps) * own.abs().max()
    if (own - changed)[:half].abs().max() > slack:
        raise InvalidValueError(
            f"{name} is not a causal language model: its logits depend on later tokens"
        )
    chunks = list(_logits(twin(model), ids, slice(None)))
    if [chunk.shape for chunk in chunks] != [own.shape] or (own - chunks[0]).abs().max() > slack:
        raise InvalidValueError(
            f"measure cannot score {name}: {type(model).__name__} does not make its logits from "
            "its output embeddings, one position at a time"
        )


def _predictions(
    model: Any, tokens: list[int], count: int
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yield the logits for the last `count` of `tokens` in chunks, each with its right tokens."""
    ids = torch.tensor(tokens, device=model.device)
    # A dynamic RoPE keeps the frequencies of its longest input, so each input gets a new twin.
    chunks = _logits(twin(model), ids, slice(-count - 1, -1))
    return zip(chunks, ids[-count:].split(CHUNK), strict=True)


def _logits(model: Any, ids: torch.Tensor, rows: slice) -> Iterator[torch.Tensor]:
    """Yield the model's own logits at `rows` of `ids`, in chunks. `model` is left with a hook.

    Some models cap or scale the output of their head, so the head is never called directly. One
    pass keeps what goes into it. Each chunk of that then goes into the head in place of its input
    during a pass over one token, and leaves through the rest of the model's own code.
    """
    head = model.get_output_embeddings()
    hidden: list[torch.Tensor] = []
    chunk = None

    def exchange(module: Any, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        if chunk is not None:
            return chunk
        hidden.append(inputs[0])
        return inputs[0][:, :1]

    if head is not None:
        head.register_forward_pre_hook(exchange)
        model(input_ids=ids[None], use_cache=False)
    if [states.shape[:-1] for states in hidden] == [(1, len(ids))]:
        for chunk in hidden[0][:, rows].split(CHUNK, dim=1):  # noqa: B007
            yield model(input_ids=ids[None, :1], use_cache=False).logits[0]
