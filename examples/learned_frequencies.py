"""Frequencies that are learned, one set for each head, by passing your own angles to `rotate`.

Each head has a fixed query and key, and is to attend to the token a set distance back. Nothing but
the frequencies is trained, so they alone can do it.

Needs posenc[torch].
"""

import torch
from torch.nn.functional import cross_entropy

import posenc

DIM, LENGTH, DISTANCES = 32, 24, torch.tensor([1, 2, 3, 5])
HEADS = len(DISTANCES)

rope = posenc.RoPE(DIM, base=10.0)
frequencies = torch.tensor(rope.frequencies).repeat(HEADS, 1).requires_grad_()
torch.manual_seed(0)
q, k = torch.randn(2, 1, HEADS, 1, DIM).expand(-1, -1, -1, LENGTH, -1)
future = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
first = int(DISTANCES.max())
targets = torch.arange(first, LENGTH) - DISTANCES[:, None]


def scores(start=0):
    """Shape (heads, queries, keys), for the queries that have a token far enough back."""
    # The frequencies are float64, since float32 would lose the angles at far positions.
    angles = (start + torch.arange(LENGTH))[:, None] * frequencies[None, :, None, :]
    rotated_q, rotated_k = rope.rotate((q, k), angles.cos(), angles.sin())
    return (rotated_q @ rotated_k.mT).masked_fill(future, -torch.inf)[0, :, first:]


def accuracy(start=0):
    return (scores(start).argmax(-1) == targets).double().mean().item()


before, optimizer = accuracy(), torch.optim.Adam([frequencies], lr=0.02)
for _ in range(200):
    optimizer.zero_grad()
    cross_entropy(scores().mT, targets).backward()
    optimizer.step()

print(f"Queries that find their token: {before:.0%} before training, and {accuracy():.0%} after")
print(f"A million positions on: {accuracy(10**6):.0%}")
assert before < 0.3 and accuracy() == accuracy(10**6) == 1
