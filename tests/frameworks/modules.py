"""The same function as `everything`, built from the four torch modules."""

import pytest
from frameworks import everything as e

torch = pytest.importorskip("torch")

from posenc.torch import (  # noqa: E402
    LearnedPositions,
    PositionalEncoding,
    RelativeBias,
    RotaryEmbedding,
)


def needs_torch(release, reason):
    """A mark that skips a test on the releases of torch before `release`."""
    too_old = torch.__version__ < release
    return pytest.mark.skipif(too_old, reason=f"before torch {release}, {reason}")


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.sinusoidal = PositionalEncoding(e.SHIFTED)
        self.rope = RotaryEmbedding(e.ROPE)
        self.learned = LearnedPositions(e.LEARNED)
        self.t5 = RelativeBias(e.HEADS, e.T5)
        self.load()

    def load(self):
        weights = {"learned.weight": e.TABLE, "t5.weight": e.BUCKETS}
        self.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})

    def forward(self, x, positions=None, start=0, keys=None):
        if positions is None:
            queries, wrapped = x.shape[1], {"start": start % e.WRAP}
            rows = e.SINUSOIDAL.table(queries, start=start, like=x)
            partial = e.PARTIAL(x, start=start)
        else:
            queries, wrapped = positions, {"positions": positions % e.WRAP}
            rows = e.SINUSOIDAL(positions, like=x)
            partial = e.PARTIAL.rotate(x, *e.PARTIAL.cos_sin(positions))
        return {
            "rows": rows,
            "sinusoidal": self.sinusoidal(x, positions, start=start),
            "rope": self.rope(x, positions, start=start),
            "partial": partial,
            "learned": self.learned(x, **wrapped),
            "alibi": e.ALIBI.bias(queries, keys, causal=True, like=x),
            "t5": self.t5(queries, keys),
        }


def tokens(length, device="cpu", batch=2):
    """The same x as an ndarray and as a tensor."""
    x = e.sample(batch, length, e.WIDTH)
    return x, torch.tensor(x, device=device)


def loss(results):
    device = results["rope"].device
    return e.loss(results, lambda array: torch.tensor(array, device=device))
