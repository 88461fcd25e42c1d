"""The training loop that both experiments share."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

import torch

Advance = Callable[[float], None]

_WARMUP_SHARE = 0.05

# All threads share torch's generator.
_GENERATOR_LOCK = threading.Lock()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator within the block, and restore its state afterwards."""
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def train(
    model: torch.nn.Module,
    next_loss: Callable[[], torch.Tensor],
    *,
    steps: int,
    rate: float,
    advance: Advance,
) -> None:
    """Train with Adam, with a linear warm-up to the learning rate `rate` and a cosine decay.

    `next_loss` draws a new batch and returns the model's loss on it.
    """
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    warmup = math.ceil(steps * _WARMUP_SHARE)
    for step in range(steps):
        decay = (1 + math.cos(math.pi * step / steps)) / 2
        optimizer.param_groups[0]["lr"] = rate * min(1, (step + 1) / warmup) * decay
        optimizer.zero_grad()
        next_loss().backward()
        optimizer.step()
        advance(1)
