"""Seeded ports with no fault, one or two, and what posenc says of each.

PYTHONPATH=tests python -m ports.sweep [COUNT [FIRST_SEED]]
"""

import collections
import random
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ports.ports import DTYPES, Port

import posenc
from posenc.analysis.diff.compare import compare_sides
from posenc.analysis.diff.findings import Difference
from posenc.analysis.diff.ports import compare_port
from posenc.analysis.diff.sides import Part, Side
from posenc.analysis.rotation.calls import identify_function
from posenc.analysis.rotation.dump import find_dump
from posenc.checkpoints.source import resolve

BASES = (10000.0, 10000.0, 50000.0, 150000.0, 500000.0, 1e6, 5e6)
WAYS = ("function", "function", "before and after", "before and after", "cos and sin", "inv_freq")
OUTCOMES = ("passed", "named", "partly named", "cannot tell", "missed", "wrong cause", "blamed")


def correct_port(rng):
    dim = rng.choice((32, 64, 64, 80, 96, 128, 128, 256))
    width = rng.choice((dim, dim, dim, dim // 2, dim // 4))
    factor, length = rng.choice((2, 4, 4, 8, 16, 32, 40)), rng.choice((2048, 4096, 8192))
    lists = {
        key: [
            round(1 + top * rng.uniform(0.8, 1) * (i / width) ** 2, 2) for i in range(0, width, 2)
        ]
        for key, top in (("short", 2), ("long", 40))
    }
    scaling = rng.choice(
        [
            *[{}] * 4,
            {"type": "linear", "factor": factor},
            *[{"type": "yarn", "factor": factor, "length": length, "truncate": factor != 32}] * 2,
            *[{"type": "llama3", "factor": factor, "length": 8192}] * 2,
            {"type": "dynamic", "factor": min(factor, 4), "length": min(length, 4096)},
            {"type": "longrope", "length": min(length, 4096), **lists},
        ]
    )
    layout, style = rng.choice(("half", "interleaved")), rng.choice(("pow", "pow", "exp", "steps"))
    base, exact = rng.choice(BASES), rng.random() < 0.2
    return Port(dim, width, layout, base, scaling, style=style, exact=exact)


def rope_of(port):
    """The RoPE that a correct port is meant to be."""
    s, kinds = port.scaling, posenc.scaling
    make = {
        None: lambda: None,
        "linear": lambda: kinds.Linear(s["factor"]),
        "yarn": lambda: kinds.YaRN(
            s["factor"], original_length=s["length"], truncate=s.get("truncate", True)
        ),
        "llama3": lambda: kinds.Llama3(s["factor"], original_length=s["length"]),
        "dynamic": lambda: kinds.DynamicNTK(s["factor"], original_length=s["length"]),
        "longrope": lambda: kinds.LongRoPE(s["short"], s["long"], original_length=s["length"]),
    }
    settings = {"base": port.base, "layout": port.layout, "rotary_dim": port.width}
    return posenc.RoPE(port.dim, scaling=make[s.get("type")](), **settings)


def faults_of(port, way, rng):
    """The faults that show in this way of looking: what each changes, and the setting to blame."""
    scaling, kind, n = port.scaling, port.scaling.get("type"), port.pairs
    half = rng.choice(("bfloat16", "bfloat16", "float16"))
    everything = ("positions", "frequencies", "angles")
    rounded = rng.choice([("frequencies",), everything, everything, ("angles",)])
    faults = [
        ("base", {"base": rng.choice([base for base in BASES if base != port.base])}),
        (
            "precision",
            {"rounded": rounded if way != "inv_freq" else everything, "rounded_to": half},
        ),
    ]
    if kind not in ("yarn", "dynamic"):
        faults += [("base", {"exponent": rng.choice((0.5, 2, n / (n - 1)))})]
    if kind != "longrope":
        widths = [port.dim // k for k in (1, 2, 4) if port.dim // k != port.width]
        faults += [("rotary_dim", {"width": rng.choice(widths)})]
    if kind is None:
        faults += [("scaling", {"scaling": {"type": "linear", "factor": rng.choice((2, 4, 8))}})]
    elif kind in ("linear", "yarn", "llama3"):
        factor = scaling["factor"] * 4 if scaling["factor"] < 8 else scaling["factor"] / 4
        faults += [("scaling.factor", {"scaling": scaling | {"factor": factor}})]
    if kind and (kind != "dynamic" or way != "inv_freq"):
        faults += [("scaling", {"scaling": {}})] * 2
    if kind == "longrope" and way != "inv_freq":
        faults += [("scaling.length", {"scaling": scaling | {"length": 10**9}})]
    if kind in ("yarn", "llama3"):
        longer = scaling | {"length": 4 * scaling["length"]}
        # With few pairs, YaRN's ramp may round to the same ones.
        if (replace(port, scaling=longer).frequencies() != port.frequencies()).any():
            faults += [("scaling.original_length", {"scaling": longer})]
        faults += [("scaling", {"scaling": {"type": "linear", "factor": scaling["factor"]}})]
    if way != "inv_freq":
        faults += [
            ("attention_factor", {"gain": 1 if kind == "yarn" else rng.choice((1.1, 0.125))}),
            ("start", {"offset": rng.choice((1, 1, -1, 2, 7, 100))}),
            ("direction", {"direction": -1}),
            ("swapped", {"swapped": True}),
        ]
    if way in ("function", "before and after"):
        slip = rng.choice(("table", "table", "sign", "overwrite"))
        faults += [("layout", {"layout": "half" if port.layout != "half" else "interleaved"})] * 2
        faults += [(slip, {"slip": slip})]
        if port.width < port.dim:
            faults += [("channels", {"last_channels": True})]
    return faults


def _clash(faults):
    """Whether two faults change one setting, or one hides the other."""
    (first, a), (second, b) = faults
    return (
        first == second
        or bool(a.keys() & b.keys())
        or {first, second} == {"channels", "rotary_dim"}
        or ("gain" in a | b and "scaling" in a | b)
    )


@dataclass
class Case:
    seed: int
    way: str
    rope: posenc.RoPE
    port: Port
    causes: set
    dtype: str
    length: int

    def findings(self, folder):
        """The differences that posenc finds, and whether it has doubts."""
        if self.way == "function":
            like = np.zeros(1, DTYPES[self.dtype])
            port = identify_function(self.port, self.port.dim, like, self.rope)
            found = compare_port(self.rope, port)
            return [one for one in found if isinstance(one, Difference)], bool(port.doubt)
        dump = find_dump(resolve(folder / "dump.npz"))
        report = compare_sides(Side((Part("main", self.rope),)), Side((), dump=dump))
        return list(report.comparisons[0].differences), bool(report.cannot_tell)

    def save(self, folder):
        positions = np.arange(self.length)
        if self.way == "before and after":
            shape = (1, 1 + self.seed % 4, self.length, self.port.dim)
            x = np.random.default_rng(self.seed).normal(size=shape).astype(DTYPES[self.dtype])
            np.savez(folder / "dump.npz", before=x, after=self.port(x, positions))
        elif self.way == "cos and sin":
            cos, sin = self.port.cos_sin(positions)
            np.savez(folder / "dump.npz", cos=cos, sin=sin, positions=positions)
        elif self.way == "inv_freq":
            dtype = DTYPES[self.port.rounded_to if self.port.rounded else "float32"]
            np.savez(folder / "dump.npz", inv_freq=self.port.frequencies().astype(dtype))


def make_case(seed):
    rng = random.Random(seed)
    port, way = correct_port(rng), rng.choice(WAYS)
    dtype = rng.choice(("float32", "float32", "bfloat16", "float16"))
    port = replace(port, products=rng.choice((dtype, "float32")))
    rope, candidates = rope_of(port), faults_of(port, way, rng)
    while len(faults := rng.sample(candidates, (0, 1, 1, 2, 2)[seed % 5])) == 2 and _clash(faults):
        pass
    length = rng.choice((128, 512, 2048))
    if port.scaling.get("type") in ("dynamic", "longrope"):
        length = 2 * port.scaling["length"]
    for _, changes in faults:
        port = replace(port, **changes)
    return Case(seed, way, rope, port, {cause for cause, _ in faults}, dtype, length)


def judge(case, folder):
    """The outcome of one case, the differences found, and the seconds that they took."""
    case.save(folder)
    began = time.perf_counter()
    differences, has_doubts = case.findings(folder)
    seconds = time.perf_counter() - began
    # "angles" and "frequencies" say that something differs, and name no cause.
    named = {one.setting for one in differences} - {"angles", "frequencies"}
    if "scaling" in named and any("not clear how" in one.cause for one in differences):
        named.remove("scaling")
    if not case.causes:
        outcome = "blamed" if differences else "cannot tell" if has_doubts else "passed"
    elif named - case.causes:
        outcome = "wrong cause"
    elif named:
        outcome = "named" if named == case.causes else "partly named"
    else:
        outcome = "cannot tell" if differences or has_doubts else "missed"
    return outcome, differences, seconds


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), *(1000, 0)[len(sys.argv) - 1 :])
    counts, times = collections.defaultdict(collections.Counter), []
    with tempfile.TemporaryDirectory() as folder:
        for case in map(make_case, range(first, first + count)):
            outcome, differences, seconds = judge(case, Path(folder))
            counts[len(case.causes)][outcome] += 1
            times.append(seconds)
            if outcome not in ("passed", "named") or seconds > 1.5:
                found = [one.setting for one in differences]
                print(
                    case.seed, outcome, case.way, case.dtype, case.causes, found, f"{seconds:.1f} s"
                )
    print(f"\n| Faults | {' | '.join(OUTCOMES)} |\n|---|{'---|' * len(OUTCOMES)}")
    for faults, row in sorted(counts.items()):
        print(f"| {faults} | {' | '.join(str(row[outcome]) for outcome in OUTCOMES)} |")
    print(f"\nSeconds for each: median {np.median(times):.2f}, most {max(times):.2f}")
