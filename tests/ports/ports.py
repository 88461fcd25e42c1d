"""Ports of RoPE as people write them, with the faults that they make. posenc is not used here."""

import math
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

DTYPES = {
    "float64": np.float64,
    "float32": np.float32,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
}


@dataclass(frozen=True)
class Port:
    """One port. The defaults are those of transformers' Llama."""

    dim: int = 64
    width: int | None = None
    layout: str = "half"
    base: float = 10000.0
    # The keys of a config's rope_scaling, with `length` for the original length.
    scaling: dict = field(default_factory=dict)
    gain: float | None = None
    # How the frequencies are computed: with "pow", with "exp", or each from the last, by "steps".
    style: str = "pow"
    exact: bool = False
    # The dtype of cos and sin and of their products with x. By default it is float32.
    products: str = "float32"
    # The faults.
    exponent: float = 1.0
    offset: float = 0
    direction: int = 1
    swapped: bool = False
    slip: str | None = None
    last_channels: bool = False
    rounded: tuple = ()
    rounded_to: str = "bfloat16"

    @property
    def pairs(self):
        return (self.width or self.dim) // 2

    def frequencies(self, length=1):
        real = np.float64 if self.exact else np.float32
        kind, factor = self.scaling.get("type"), real(self.scaling.get("factor", 1))
        original, base = self.scaling.get("length"), self.base
        if kind == "dynamic" and length > original:
            growth = float(factor) * length / original - (float(factor) - 1)
            base *= growth ** (self.pairs / (self.pairs - 1))
        index, step = np.arange(self.pairs, dtype=real), self.exponent / self.pairs
        if self.style == "pow":
            plain = 1 / real(base) ** (index * real(self.exponent) / real(self.pairs))
        elif self.style == "exp":
            plain = np.exp(index * real(-math.log(base) * step))
        else:
            plain = np.cumprod([1, *[base**-step] * (self.pairs - 1)], dtype=real)
        if kind == "linear":
            return plain / factor
        if kind == "longrope":
            return plain / real(self.scaling["long" if length > original else "short"])
        if kind == "yarn":
            low, high = (
                self.pairs * math.log(original / (turns * math.tau)) / math.log(base)
                for turns in (32, 1)
            )
            if self.scaling.get("truncate", True):
                low, high = math.floor(low), math.ceil(high)
            low, high = max(low, 0), min(high, 2 * self.pairs - 1)
            ramp = np.clip((index - real(low)) / real(high - low), 0, 1)
            return plain / factor * ramp + plain * (1 - ramp)
        if kind == "llama3":
            smooth = np.clip((original / (real(math.tau) / plain) - 1) / 3, 0, 1)
            return (1 - smooth) * plain / factor + smooth * plain
        return plain

    def cos_sin(self, positions):
        def held(name, values):
            dtype = DTYPES[self.rounded_to] if name in self.rounded else values.dtype
            with np.errstate(over="ignore"):
                return values.astype(dtype).astype(values.dtype)

        frequencies = held("frequencies", self.frequencies(np.max(positions) + 1))
        positions = held("positions", (positions + self.offset).astype(frequencies.dtype))
        gain = self.gain
        if gain is None:
            is_yarn = self.scaling.get("type") == "yarn"
            gain = 0.1 * math.log(self.scaling["factor"]) + 1 if is_yarn else 1
        with np.errstate(invalid="ignore"):
            angles = held("angles", positions[..., None] * frequencies)
            cos, sin = np.cos(angles) * gain, self.direction * np.sin(angles) * gain
        tables = (sin, cos) if self.swapped else (cos, sin)
        return [table.astype(DTYPES[self.products]) for table in tables]

    def __call__(self, x, positions):
        n = self.pairs
        columns = {"half": np.s_[:n, n:], "interleaved": np.s_[::2, 1::2]}
        first, second = columns[self.layout]
        cos, sin = self.cos_sin(positions)
        if (self.layout == "half") != (self.slip == "table"):
            cos, sin = np.tile(cos, 2), np.tile(sin, 2)
        else:
            cos, sin = np.repeat(cos, 2, -1), np.repeat(sin, 2, -1)
        result = x.copy()
        y = result[..., -2 * n :] if self.last_channels else result[..., : 2 * n]
        x1, x2 = (y[..., half].astype(cos.dtype) for half in (first, second))
        with np.errstate(invalid="ignore"):
            y1 = x1 * cos[..., first] + (x2 if self.slip == "sign" else -x2) * sin[..., first]
            y2 = x2 * cos[..., second] + (y1 if self.slip == "overwrite" else x1) * sin[..., second]
        y[..., first], y[..., second] = y1, y2
        return result
