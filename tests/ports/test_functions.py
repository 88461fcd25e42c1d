"""`identify_rope` and `assert_rope`, on ports that are written without posenc."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from ports.ports import DTYPES, Port
from ports.sweep import rope_of

import posenc
from posenc import PosencError, RoPE, identify_rope
from posenc.testing import assert_rope

LISTS = {"short": [1 + i / 8 for i in range(8)], "long": [1 + i * i / 2 for i in range(8)]}
CORRECT = {
    "plain": Port(),
    "interleaved and partial": Port(80, 32, "interleaved", 50000.0, style="exp"),
    "as llama.cpp": Port(128, base=1e6, style="steps"),
    "linear": Port(scaling={"type": "linear", "factor": 2.5}),
    "llama3": Port(128, base=5e5, scaling={"type": "llama3", "factor": 32, "length": 8192}),
    "yarn": Port(base=1e6, scaling={"type": "yarn", "factor": 4, "length": 32768}),
    "untruncated": Port(
        base=15e4, scaling={"type": "yarn", "factor": 32, "length": 4096, "truncate": False}
    ),
    "dynamic": Port(16, scaling={"type": "dynamic", "factor": 2, "length": 1000}),
}


def failure(function, rope, **keywords):
    with pytest.raises(AssertionError) as caught:
        assert_rope(function, rope, **keywords)
    return str(caught.value)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_port_is_recovered_and_passes(name, dtype):
    port, like = replace(CORRECT[name], products=dtype), np.zeros(1, DTYPES[dtype])
    match = identify_rope(port, port.dim, like=like)
    assert (match.scheme, match.start, match.notes) == (rope_of(port), 0, ())
    assert match.computed_in in ("float32", None)
    assert_rope(port, rope_of(port), like=like)


def test_longrope_is_recovered_at_both_lengths():
    port = Port(16, scaling={"type": "longrope", "length": 512, **LISTS}, gain=1.2)
    scaling = identify_rope(port, 16).scheme.scaling
    assert (scaling.original_length, scaling.attention_factor) == (512, 1.2)
    np.testing.assert_allclose(scaling.short_factors, LISTS["short"], rtol=1e-4)
    np.testing.assert_allclose(scaling.long_factors, LISTS["long"], rtol=1e-4)


def test_the_scheme_and_start_reproduce_the_port():
    port = Port(32, scaling={"type": "linear", "factor": 3}, gain=0.5, offset=-2, exact=True)
    match = identify_rope(port, 32)
    x, positions = np.random.default_rng(0).normal(size=(2, 50, 32)), np.arange(50) * 7
    rebuilt = match.scheme(x, positions + match.start)
    np.testing.assert_allclose(rebuilt, port(x, positions), atol=1e-5)
    assert match.computed_in is None


def test_max_error_is_that_of_the_cosines_and_sines():
    ends = [32 * 2**k for k in range(13)]
    positions = np.concatenate([np.arange(end - 32, end) for end in ends])
    rough, exact = (Port(exact=exact).cos_sin(positions) for exact in (False, True))
    match = identify_rope(Port(), 64)
    assert match.computed_in == "float32"
    assert match.max_error == pytest.approx(np.hypot(*np.subtract(rough, exact)).max(), rel=0.01)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"layout": "interleaved"}, "A is half, B is interleaved"),
        ({"width": 32}, "A turns 64 of each head's 64 channels, B 32"),
        ({"base": 5e5}, "B has base=500000"),
        ({"exponent": 0.5}, "i/d instead of 2i/d"),
        ({"exponent": -1}, "instead of dividing"),
        ({"scaling": {"type": "linear", "factor": 0.25}}, "Linear(0.25)"),
        ({"gain": 0.125}, "B by 0.125"),
        ({"offset": 1}, "as p + 1"),
        ({"offset": 0.5}, "as p + 0.5"),
        ({"direction": -1}, "opposite direction"),
        ({"swapped": True}, "cos and sin swapped"),
        ({"slip": "table"}, "has its cos and sin in the interleaved one"),
        ({"slip": "sign"}, "the same sign"),
        ({"slip": "overwrite"}, "overwrites the first channel"),
        ({"rounded": ("frequencies",)}, "rounds its frequencies to bfloat16"),
        ({"rounded": ("positions",)}, "rounds its positions to bfloat16"),
        ({"rounded": ("angles",), "rounded_to": "float16"}, "computes its angles in float16"),
    ],
    ids=str,
)
def test_one_fault_gets_one_cause(fault, words):
    message = failure(Port(**fault), RoPE(64))
    assert words in message
    assert message.count("\ndiffers") == message.count("\n    fix") == 1


def test_what_no_rope_does_has_no_scheme():
    match = identify_rope(Port(base=5e5, direction=-1), 64)
    assert match.scheme is None
    assert "opposite direction" in match.notes[0]
    assert "RoPE(64, base=500000.0)" in match.notes[1]


def test_a_scaling_that_depends_on_the_length_must_be_there():
    for scaling in (CORRECT["dynamic"].scaling, {"type": "longrope", "length": 512, **LISTS}):
        port = Port(16, scaling=scaling)
        always_short = replace(port, scaling=scaling | {"length": 10**9})
        assert failure(always_short, rope_of(port)).count("\ndiffers") == 1
        earlier = replace(port, scaling=scaling | {"length": 256})
        assert "original_length=256" in failure(earlier, rope_of(port))


def test_dynamic_ntk_that_remembers_or_counts_the_tokens_of_a_call():
    port, longest = CORRECT["dynamic"], [0]

    def at_length(x, positions, length):
        return port(np.concatenate([x, x[:, :, :1]], 2), np.append(positions, length - 1))[
            :, :, :-1
        ]

    def remembers(x, positions):
        longest[0] = max(longest[0], positions[-1] + 1)
        return at_length(x, positions, longest[0])

    assert_rope(remembers, rope_of(port))
    longest[0] = 0
    assert identify_rope(remembers, 16).scheme is None

    def counts(x, positions):
        return (port if len(positions) > 1000 else Port(16))(x, positions)

    assert "does not scale in decoding" in failure(counts, rope_of(port))


def test_sines_from_a_lookup_table_pass():
    def function(x, positions):
        turns = np.rint(positions[:, None] * Port().frequencies() / (2 * np.pi) * 4096) / 4096
        turned = (x[..., :32] + 1j * x[..., 32:]) * np.exp(2j * np.pi * turns)
        return np.concatenate([turned.real, turned.imag], -1)

    assert_rope(function, RoPE(64))


def test_a_base_that_nobody_typed_is_measured():
    base = 10000 * 4 ** (64 / 62)
    scheme = identify_rope(Port(base=base), 64).scheme
    assert scheme.scaling is None and scheme.base == pytest.approx(base, rel=3e-6)


def test_a_reversed_ramp_is_named():
    port = CORRECT["yarn"]

    class Reversed(Port):
        def frequencies(self, length=1):
            return 1.25 * Port(base=1e6).frequencies() - port.frequencies()

    assert "the ramp is reversed" in failure(Reversed(**vars(port)), rope_of(port))


def _one_head_left(x, positions):
    return np.concatenate([Port()(x[:, :-1], positions), x[:, -1:]], 1)


def _wrong_for_one_token(x, positions):
    return Port()(x, positions * (len(positions) > 1))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, p: x, "no rotation"),
        (lambda x, p: x * x, "no rotation"),
        (lambda x, p: x * np.nan, "NaN"),
        (lambda x, p: Port()(x, p)[..., ::-1], "no rotation of pairs in either layout"),
        (_one_head_left, "by different angles"),
        (lambda x, p: Port()(x, p * 0 + 5), "every token by the same angles"),
        (lambda x, p: Port()(x, p // 4), "not by position × frequency"),
        (lambda x, p: Port()(x, np.arange(len(p))), "ignores the positions"),
        (
            lambda x, p: Port()(x, np.minimum(p, 2999)),
            "3,000: it turns the token as at position 2,999",
        ),
        (lambda x, p: Port()(x, p % 1000), "first at position 1,000"),
        (_wrong_for_one_token, "in decoding, on a single token"),
        (lambda x, p: Port()(x, np.arange(len(p))[p]), "fails in decoding"),
        (lambda x, p: Port()(x, p + p[0]), "at position 23, it turns the token as at position 39"),
        (lambda x, p: Port()(x, p[0] + np.arange(len(p)) % 64), "in a call of 4,096 tokens"),
        (lambda x, p: Port()(x / x.std(-1, keepdims=True), p), "no rotation"),
    ],
)
def test_other_mistakes_are_described(function, words):
    assert words in failure(function, RoPE(64))
    assert identify_rope(function, 64).scheme is None


def test_the_channels_that_do_not_turn_are_checked():
    rope, port = RoPE(64, rotary_dim=16), Port(64, 16)
    assert "channels 48 to 63" in failure(replace(port, last_channels=True), rope)
    assert "do not turn by 0" in failure(lambda x, p: port(x, p) * (np.arange(64) < 16), rope)


def _with_table(rows, port):
    return lambda x, positions: port(x, np.arange(rows)[positions])


def test_a_table_may_end_with_an_error():
    assert_rope(_with_table(512, Port()), RoPE(64))
    assert "up to 511 were checked" in identify_rope(_with_table(512, Port()), 64).notes[0]


def test_a_table_that_is_too_short_to_show_the_scaling_does_not_pass():
    port = CORRECT["dynamic"]
    message = failure(_with_table(512, port), rope_of(port))
    assert message.startswith("cannot tell") and "later positions" in message


def test_jax_ends_a_table_without_an_error():
    jnp, lax = pytest.importorskip("jax.numpy"), pytest.importorskip("jax.lax")
    rows = jnp.arange(100)
    for take in (lambda p: rows[p], lambda p: lax.dynamic_slice_in_dim(rows, p[0], len(p))):
        function = partial(lambda take, x, p: Port()(np.array(x), np.array(take(p))), take)
        assert_rope(function, RoPE(64), like=rows)


def test_x_is_like_the_given_array_and_may_be_overwritten(library):
    like = library.array([0], "float16")

    def function(x, positions):
        assert library.owns(x) and library.owns(positions) and library.dtype(x) == "float16"
        rotated = library.array(Port(8)(library.numpy(x), library.numpy(positions)), "float16")
        if library.mutable:
            x[...] = rotated
        return x if library.mutable else rotated

    assert identify_rope(function, 8, like=like).scheme.layout == "half"


def test_bad_arguments_are_refused():
    calls = {
        "must be callable": lambda: identify_rope(np.ones(3), 64),
        "dim must be at least 2": lambda: identify_rope(Port(), 1),
        "like must be": lambda: identify_rope(Port(), 64, like="torch"),
        "one array": lambda: identify_rope(lambda x, p: (x, x), 64),
        "of floats": lambda: identify_rope(lambda x, p: 1j * x, 64),
        "same order": lambda: identify_rope(lambda x, p: x.swapaxes(1, 2), 64),
        "must be a RoPE": lambda: assert_rope(Port(), posenc.Sinusoidal(64)),
        "one axis at a time": lambda: assert_rope(Port(), RoPE(64, axes=2)),
    }
    for words, call in calls.items():
        with pytest.raises(PosencError, match=words):
            call()


def test_the_functions_own_error_is_not_hidden():
    with pytest.raises(ZeroDivisionError):
        identify_rope(lambda x, positions: 1 // 0, 64)


def test_small_widths():
    for dim, layout in itertools.product((2, 4, 7), ("half", "interleaved")):
        width = dim // 2 * 2
        assert_rope(Port(dim, width, layout), RoPE(dim, rotary_dim=width, layout=layout))
