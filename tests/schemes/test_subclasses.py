"""A user's subclass of any scheme works as the scheme does."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import posenc
from posenc import scaling

X = np.random.default_rng(0).normal(size=(2, 6, 8))


class MySinusoidal(posenc.Sinusoidal): ...


class MyRoPE(posenc.RoPE): ...


class MyALiBi(posenc.ALiBi): ...


class MyBuckets(posenc.T5Buckets): ...


class MyLearned(posenc.Learned): ...


class MyNTK(scaling.DynamicNTK): ...


class Named(posenc.RoPE):
    def __init__(self, name):
        super().__init__(8, scaling=MyNTK(2, original_length=4))
        self.name = name


@dataclass(frozen=True)
class WithField(posenc.Sinusoidal):
    note: str = ""


USES = [
    (MySinusoidal, (8,), lambda s: [s.add(X), s.table(3), s.shift(2), s.similarity([1, 2])]),
    (MyRoPE, (8,), lambda s: [s(X), s.rotate(X, *s.cos_sin(np.arange(6))), s.frequencies]),
    (MyALiBi, (4,), lambda s: [s.bias(5)]),
    (MyBuckets, (), lambda s: [s.bias(np.arange(64.0).reshape(32, 2), 5)]),
    (MyLearned, (6, 8), lambda s: [s.add(X[0], X)]),
]


@pytest.mark.parametrize(("kind", "arguments", "use"), USES, ids=[u[0].__name__ for u in USES])
def test_a_subclass_computes_and_is_stored_as_its_base(kernel, kind, arguments, use):
    mine, theirs = kind(*arguments), kind.__base__(*arguments)
    np.testing.assert_equal(use(mine), use(theirs))
    assert repr(mine).startswith(kind.__name__)
    assert posenc.from_dict(posenc.to_dict(mine)) == theirs
    for again in (pickle.loads(pickle.dumps(mine)), copy.deepcopy(mine)):
        assert type(again) is kind
        assert again == mine
        np.testing.assert_equal(use(again), use(theirs))


def test_a_subclass_with_its_own_constructor():
    plain = posenc.RoPE(8, scaling=scaling.DynamicNTK(2, original_length=4))
    fixed = Named("mine").for_length(6)
    for rope in (Named("mine"), fixed, pickle.loads(pickle.dumps(fixed))):
        assert (type(rope), rope.name) == (Named, "mine")
        np.testing.assert_array_equal(rope(X), plain(X))


def test_added_fields_are_pickled_and_never_dropped_from_json():
    scheme = WithField(8, "kept")
    assert pickle.loads(pickle.dumps(scheme)).note == "kept"
    with pytest.raises(posenc.PosencError, match=r"adds the fields \['note'\].*pickle"):
        posenc.to_dict(scheme)
