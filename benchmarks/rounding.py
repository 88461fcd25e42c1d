"""Checks against MPFR that the native kernel rounds every value of a table correctly.

    python -m benchmarks.rounding [--values N]

MPFR gives sin and cos at the first position of a block of rows, and of each distance within a
block. One angle addition in float64 is then within MARGIN of every true value, which settles the
rounding of nearly all. MPFR computes each of the others itself.
"""

import argparse
import random
import sys
from collections import Counter

import gmpy2
import numpy as np

import posenc
from posenc._kernels import cpu

DIM, ROWS = 512, 256
PAIRS = DIM // 2
# The addition's own error is below 2^-51.
MARGIN = 2.0**-46
# Bits of precision, and frexp's exponent for the smallest normal number.
FORMATS = {"float32": (24, -125), "float16": (11, -13), "bfloat16": (8, -125)}

gmpy2.get_context().precision = 200


class Reference:
    """A table's true values, in the order of its columns."""

    def __init__(self, layout: str, endpoint: bool) -> None:
        self.scheme = posenc.Sinusoidal(DIM, layout=layout, endpoint=endpoint)
        steps = gmpy2.mpfr(PAIRS - endpoint)
        self.frequencies = [gmpy2.mpfr(10000) ** (-i / steps) for i in range(PAIRS)]
        # Where each column is found among all the sines followed by all the cosines.
        self.order = np.arange(DIM) if layout == "half" else np.arange(DIM).reshape(2, -1).T.ravel()
        self.sin, self.cos = np.stack([self.waves(distance) for distance in range(ROWS)], 1)

    def waves(self, position: int) -> np.ndarray:
        return np.array([gmpy2.sin_cos(position * w) for w in self.frequencies], float).T

    def value(self, position: int, column: int) -> gmpy2.mpfr:
        is_cos, pair = divmod(self.order[column], PAIRS)
        return gmpy2.sin_cos(position * self.frequencies[pair])[is_cos]

    def rounded(self, start: int, counts: Counter) -> dict[str, np.ndarray]:
        """The block of rows from `start`, correctly rounded to each format."""
        sin, cos = self.waves(start)
        both = [sin * self.cos + cos * self.sin, cos * self.cos - sin * self.sin]
        values = np.concatenate(both, 1).take(self.order, 1)
        exponents = np.frexp(values)[1]
        results = {}
        for dtype, (bits, lowest) in FORMATS.items():
            scale = np.ldexp(1.0, bits - np.maximum(exponents, lowest))
            nearest = np.rint(values * scale)
            # A quarter of a step keeps clear of the finer steps just below a power of two.
            room = np.minimum(0.5 - np.abs(values * scale - nearest), 0.25)
            results[dtype] = nearest / scale
            for row, column in np.argwhere((room < MARGIN * scale) | (values == 0)):
                true = self.value(start + int(row), column)
                step = bits - max(gmpy2.get_exp(true), lowest)
                results[dtype][row, column] = np.ldexp(float(gmpy2.rint(true * 2**step)), -step)
                counts["decided_by_mpfr"] += 1
        return results


def measure(values: int = 2**30) -> dict:
    """Half of the blocks follow one another from 0; the rest start anywhere within ±2^53."""
    references = [Reference("interleaved", False), Reference("half", True)]
    draw, counts = random.Random(0), Counter(values=0, decided_by_mpfr=0, wrong=0)
    for block in range(-(-values // (ROWS * DIM))):
        reference, start = references[block % 2], block // 4 * ROWS
        if block % 4 >= 2:
            reach = 2 ** draw.randint(20, 53) - ROWS
            start = draw.randint(-reach, reach)
        backwards = np.arange(start, start + ROWS)[::-1]
        counts["values"] += ROWS * DIM
        for dtype, expected in reference.rounded(start, counts).items():
            table = reference.scheme.table(ROWS, start=start, dtype=dtype)
            counts["wrong"] += int((table.astype(np.float64) != expected).sum())
            bits = f"u{table.itemsize}"
            # Consecutive positions and others take different ways through the kernel.
            for kernel in cpu.available():
                cpu.select(kernel)
                for other in (
                    reference.scheme.table(ROWS, start=start, dtype=dtype),
                    reference.scheme(backwards, dtype=dtype)[::-1],
                ):
                    counts["wrong"] += np.count_nonzero(other.view(bits) != table.view(bits))
            cpu.select(None)
    return {name: int(count) for name, count in counts.items()} | {
        "kernels": cpu.available(),
        "reference": gmpy2.mpfr_version(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--values", type=int, default=2**30, help="how many, in each dtype")
    if not cpu.available():
        sys.exit("the native kernel is not built; run make setup")
    result = measure(parser.parse_args().values)
    print(result)
    sys.exit(result["wrong"] > 0)
