"""Run as a program with four host devices: shards a sequence in each of JAX's ways."""

import contextlib
import json
import re

import jax
import numpy as np
from frameworks import everything as e
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import posenc

LENGTH, START = 28, 10**6
X = e.sample(2, LENGTH, e.WIDTH)
POSITIONS = START + 3 * np.arange(LENGTH)
COLLECTIVE = r"all-reduce|all-gather|all-to-all|collective-\w+|reduce-scatter"
MROPE = posenc.RoPE(e.WIDTH, axes=posenc.Axes((1, 3), kind="chunked"))
# JAX 0.7.0 has this context manager under another name.
set_mesh = getattr(jax, "set_mesh", None) or jax.sharding.use_mesh


def encode(x, queries, keys, start, table, buckets):
    """x and `queries` are divided along the sequence, and `keys` holds every position."""
    return {
        "rows": e.SINUSOIDAL(queries),
        "sinusoidal": e.SHIFTED.add(x, keys),
        "rope": e.ROPE(x, start=start),
        "partial": e.PARTIAL(x, start=START),
        "mrope": MROPE(x, start=START),
        "learned": e.LEARNED.add(table, x, queries % e.WRAP),
        "counted": e.LEARNED.add(table, x),
        "alibi": e.ALIBI.bias(queries, keys, causal=True),
        "t5": e.T5.bias(buckets, queries, keys),
    }


def per_device(x, queries, keys, start, table, buckets):
    first = jax.lax.axis_index("sequence") * x.shape[1]
    return {
        **e.at_positions(x, queries, table, buckets),
        "rope": e.ROPE(x, start=start + first),
        "partial": e.PARTIAL(x, start=START + first),
        "mrope": MROPE(x, start=START + first),
        "counted": e.LEARNED.add(table, x, start=first),
        "alibi": e.ALIBI.bias(queries, keys, causal=True),
        "t5": e.T5.bias(buckets, queries, keys),
    }


def wanted():
    counted = e.expected_from(X, START)
    return {
        **e.expected(X, POSITIONS),
        "rope": counted["rope"],
        "partial": counted["partial"],
        "mrope": e.rotated(X, *e.cos_sin(START + np.arange(LENGTH))),
        "counted": e.expected_from(X, 0)["learned"],
    }


def run(way):
    kind = AxisType.Explicit if way.startswith("explicit") else AxisType.Auto
    mesh = jax.make_mesh((4,), ("sequence",), axis_types=(kind,))
    specs = (P(None, "sequence"), P("sequence"), P(), P(), P(), P())
    arrays = (X, POSITIONS, POSITIONS, np.int32(START), e.TABLE, e.BUCKETS)
    arrays = jax.device_put(arrays, tuple(NamedSharding(mesh, spec) for spec in specs))
    function, report = encode, {}
    if way == "shard_map":
        outs = {name: P(*[None] * (r.ndim - 2), "sequence") for name, r in wanted().items()}
        function = jax.shard_map(per_device, mesh=mesh, in_specs=specs, out_specs=outs)
    with set_mesh(mesh) if way == "explicit" else contextlib.nullcontext():
        if not way.endswith("eager"):
            function = jax.jit(function).lower(*arrays).compile()
            text = function.as_text()
            report["collectives"] = re.findall(COLLECTIVE, text)
            report["sines"] = sorted({int(n) for n in re.findall(r"\[(\d+),\d+\]\S* sine\(", text)})
        results = function(*arrays)
    e.check(results, wanted())
    report["rows"] = sorted({r.addressable_shards[0].data.shape[-2] for r in results.values()})
    return report


if __name__ == "__main__":
    ways = ["auto", "explicit", "shard_map", "auto eager", "explicit eager"]
    print(json.dumps({way: run(way) for way in ways}))
