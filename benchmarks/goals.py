"""What posenc is meant to reach, and how the measurements stand against it."""

from typing import NamedTuple

Times = dict[str, float]

# Contenders that are no peers: they show what memory allows, or what posenc usually takes.
FLOORS = ("fill", "np.full", "copy", "usual")
PEERS = "the fastest peer"


def speedup(times: Times, against: str, subject: str = "posenc") -> float:
    if against != PEERS:
        return times[against] / times[subject]
    peers = [name for name in times if name not in FLOORS and not name.startswith("posenc")]
    return min(times[name] for name in peers) / times[subject]


class Goal(NamedTuple):
    """The least speed-up over a peer, or else the greatest cost, in the cases named like `rows`."""

    work: str
    group: str
    against: str
    target: float
    rows: str = ""
    subject: str = "posenc"

    @property
    def is_cost(self) -> bool:
        return self.against in (*FLOORS, "result", "beyond")

    @property
    def measure(self) -> str:
        return {
            "result": "memory over the result's",
            "beyond": "MB beyond the result",
            "usual": "time over the usual input's",
        }.get(self.against, f"{'time' if self.is_cost else 'speed'} over {self.against}")

    def values(self, results: dict) -> list[float]:
        rows = [row for name, row in results[self.group].items() if self.rows in name]
        if self.against == "result":
            return [row["peak"] / row["output"] for row in rows]
        if self.against == "beyond":
            return [max(row["peak"] - row["output"], 0) / 1e6 for row in rows]
        ratios = [speedup(times, self.against, self.subject) for times in rows]
        return [1 / ratio for ratio in ratios] if self.is_cost else ratios

    def verdict(self, results: dict) -> str:
        values = self.values(results)
        missed = sum(v > self.target if self.is_cost else v < self.target for v in values)
        outcome = f"**missed** in {missed} of {len(values)}" if missed else "met"
        return f"{'≤' if self.is_cost else '≥'} {self.target:g}: {outcome}"


GOALS = [
    Goal("Tables", "tables", PEERS, 15),
    Goal("Tables", "tables", "fill", 1.5),
    Goal("Arbitrary positions", "positions", "torch snippet", 4),
    Goal("A row at 10^12", "far-row", "usual", 1.1),
    Goal("Sines near zero", "small-sines", "usual", 2),
    Goal("`PositionalEncoding`", "forward", "cached buffer", 1),
    Goal("RoPE", "rope", "transformers", 3.5),
    Goal("RoPE", "rope", PEERS, 1),
    Goal("RoPE, float32", "rope", "copy", 1.5, "float32"),
    Goal("RoPE, bfloat16", "rope", "copy", 1.5, "bfloat16"),
    Goal("RoPE with `out=`, L = 4,096", "rope", PEERS, 2, "4,096", "posenc, out="),
    Goal("RoPE, one token", "decoding", "transformers", 3),
    Goal("`DynamicNTK`, one token", "dynamic-ntk", "transformers", 2),
    Goal("One token, `start` as a tensor", "one-token", "usual", 2, "tensor"),
    Goal("One token, with gradients", "one-token", "usual", 4, "gradients"),
    Goal("RoPE, forward and backward", "training", "transformers", 3),
    Goal("RoPE under `torch.compile`", "compiled", "transformers", 1, "torch.compile"),
    Goal("RoPE under `jax.jit`", "compiled", "naive", 0.77, "jax.jit"),
    Goal("Biases from counts", "biases", "fill", 2),
    Goal("Biases from positions", "bias-positions", "usual", 3),
    Goal("Biases from positions", "memory", "result", 1.5, "positions"),
    Goal("Shaw's scores", "relative", "transformers", 3, "Shaw"),
    Goal("Relative scores", "memory", "result", 3, "`scores`"),
    Goal("`similarity`", "memory", "beyond", 100, "similarity"),
    Goal("`posenc table` at width 2^20", "commands", "beyond", 100, "1048576"),
]
