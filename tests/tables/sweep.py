"""Runs `identify` on seeded random tables, made as people's own NumPy and torch code makes them.

    python tests/tables/sweep.py [--first SEED] [--count N] [--verbose]

Each table gets one verdict:

    read       The scheme has the true settings, or an endpoint twin with the same frequencies.
    identical  The true base is no round number, and the named base is within a tenth of it and
               gives the very same table, bit for bit, from one of the snippets.
    unknown    No scheme is named.
    misread    Anything else, and so too a table that is called learned.
"""

import argparse
import math
import random
import sys
from collections import Counter
from dataclasses import dataclass, replace
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import torch

import posenc

FLOATS = ("float64", "float32", "float16", "bfloat16")
LIBRARIES = ("numpy", "torch")
VERDICTS = ("read", "identical", "unknown", "misread")
ROUND_BASES = (100, 500, 1000, 5000, 20_000, 50_000, 100_000, 500_000, 1_000_000)

# Each gives the angles from positions `p`, the pairs' numbers `i`, the base and the steps `n`.
# `x` is the array library, with `x.cast` for the dtype of the computation.
SNIPPETS = {
    "tutorial": lambda x, p, i, b, n: p * x.exp(x.cast(2 * i) * x.number(-math.log(b) / (2 * n))),
    "paper": lambda x, p, i, b, n: p / x.number(b) ** (x.cast(2 * i) / x.number(2 * n)),
    "inv_freq": lambda x, p, i, b, n: p * (1 / x.number(b) ** (x.cast(i) / x.number(n))),
    "negative power": lambda x, p, i, b, n: p * x.number(b) ** (-x.cast(i) / x.number(n)),
    "timesteps": lambda x, p, i, b, n: p * x.exp(x.number(-math.log(b)) * x.cast(i) / x.number(n)),
    "log of an array": lambda x, p, i, b, n: (
        p * x.exp(x.cast(i) * -(x.log(x.cast(b)) / x.number(n)))
    ),
    "cast buffer": lambda x, p, i, b, n: p * x.cast(b ** (-i / n)),
}


@dataclass(frozen=True)
class Case:
    rows: int
    dim: int
    start: int
    base: float
    endpoint: bool
    layout: str
    cos_first: bool
    scale: float
    gain: float
    library: str
    snippet: str
    computed_in: str
    rounded_to: str | int  # a dtype, or a number of decimals

    @property
    def steps(self):
        return max(self.dim // 2 - self.endpoint, 1)

    @property
    def frequencies(self):
        return self.scale * self.base ** (-np.arange(self.dim // 2) / self.steps)

    def table(self):
        x = _library(self.library, self.computed_in)
        positions = x.cast(np.arange(self.start, self.start + self.rows))[:, None]
        positions = positions * x.number(self.scale)
        with np.errstate(all="ignore"):
            pairs = np.arange(self.dim // 2)
            angles = SNIPPETS[self.snippet](x, positions, pairs, self.base, self.steps)
            both = [x.wide(wave(angles) * x.number(self.gain)) for wave in (x.sin, x.cos)]
        both = both[::-1] if self.cos_first else both
        values = np.stack(both, 1 if self.layout == "half" else 2).reshape(self.rows, -1)
        if isinstance(self.rounded_to, int):
            return values.round(self.rounded_to)
        return values.astype(_dtype(self.rounded_to))


def _dtype(name):
    return ml_dtypes.bfloat16 if name == "bfloat16" else getattr(np, name)


def _library(name, dtype):
    """torch keeps a Python number in float32 or wider, where NumPy rounds it to the dtype."""
    if name == "torch":
        own = {
            "cast": lambda values: torch.tensor(values).to(getattr(torch, dtype)),
            "number": float,
            "wide": lambda values: values.double().numpy(),
        }
    else:
        own = {
            "cast": lambda values: np.asarray(values, float).astype(_dtype(dtype)),
            "number": _dtype(dtype),
            "wide": lambda values: values.astype(float),
        }
    module = torch if name == "torch" else np
    return SimpleNamespace(**own, **{f: getattr(module, f) for f in ("exp", "log", "sin", "cos")})


def draw(seed):
    """A random case. One that overflows float16, and so is no sinusoid, is drawn again."""
    rng = random.Random(seed)
    choose = rng.choice
    while True:
        dim = choose([2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 384, 512])
        odd_base = round(10 ** rng.uniform(2, 6))
        case = Case(
            rows=choose([4, 8, 16, 32, 50, 100, 200, 512, 1000, 3000]),
            dim=dim,
            start=choose([0, 0, 0, 0, 1, 1, 2, 2, rng.randint(3, 60), choose([100, 1000, 10**5])]),
            base=choose([10_000, 10_000, choose(ROUND_BASES), choose(ROUND_BASES), odd_base]),
            endpoint=choose([False, True]),
            layout=choose(["interleaved", "half"]),
            cos_first=rng.random() < 0.2,
            scale=choose([0.25, 0.5, 2.0]) if rng.random() < 0.1 else 1.0,
            gain=choose([0.5, 0.1, dim**0.5, dim**-0.5]) if rng.random() < 0.1 else 1.0,
            library=choose(LIBRARIES),
            snippet=choose(list(SNIPPETS)),
            computed_in=choose(FLOATS),
            rounded_to=choose([*FLOATS, choose([2, 3, 4, 6])]),
        )
        largest = max(case.base, case.scale * (case.start + case.rows), case.start + case.rows)
        if case.computed_in != "float16" or largest < 65504 or _never_holds_the_base(case):
            return case


def _never_holds_the_base(case):
    return case.snippet in ("tutorial", "timesteps", "cast buffer") and case.start < 10**4


def verdict(case, match):
    scheme = match.scheme
    if scheme is None:
        return "misread" if match.kind == "learned" else "unknown"
    if (match.size, scheme.dim, scheme.axes) != (case.rows, case.dim, None):
        return "misread"
    named = replace(case, base=scheme.base, endpoint=scheme.endpoint)
    same_but_for_base = (
        (match.start, scheme.offset, scheme.cos_first) == (case.start, 0, case.cos_first)
        and (scheme.layout == case.layout or case.dim == 2)
        and np.allclose([scheme.scale, scheme.gain], [case.scale, case.gain], rtol=1e-6, atol=0)
    )
    if not same_but_for_base:
        return "misread"
    if np.allclose(named.frequencies, case.frequencies, rtol=1e-6, atol=0):
        return "read"
    is_odd = case.base not in (10_000, *ROUND_BASES)
    near = np.allclose(named.frequencies, case.frequencies, rtol=0.1, atol=0)
    others = (replace(named, library=x, snippet=s) for x in LIBRARIES for s in SNIPPETS)
    values = case.table()
    is_identical = is_odd and near and any((one.table() == values).all() for one in others)
    return "identical" if is_identical else "misread"


def run(seeds):
    """Each seed with its case, the match and the verdict."""
    for seed in seeds:
        case = draw(seed)
        match = posenc.identify(case.table())
        yield seed, case, match, verdict(case, match)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--verbose", action="store_true", help="show each table that is not read")
    options = parser.parse_args()
    counts = Counter()
    for seed, case, match, found in run(range(options.first, options.first + options.count)):
        counts.update([(case.computed_in, found), ("all", found)])
        if found == "misread" or (options.verbose and found != "read"):
            print(f"{found}: seed {seed}, {case}\n    {match}")
    print(f"{'computed in':<12}", *(f"{name:>9}" for name in VERDICTS))
    for dtype in (*FLOATS, "all"):
        print(f"{dtype:<12}", *(f"{counts[dtype, name]:>9}" for name in VERDICTS))
    sys.exit(counts["all", "misread"] > 0)


if __name__ == "__main__":
    main()
