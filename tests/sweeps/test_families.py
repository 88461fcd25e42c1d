"""Every model type of transformers that can be verified, against the model that it builds."""

import dataclasses

import pytest
from families.blueprint import transformers
from families.check import assert_has_defaults, check_family
from families.inventory import observe
from families.observations import assert_accounts_for
from families.subjects import builder, source, stock_config

from posenc import ClippedDistances, GridDistances, Learned, read_config
from posenc.checkpoints.configs import families

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = sorted(transformers.CONFIG_MAPPING.keys())


def can_be_verified(name):
    family = families.find(name)
    return (
        family
        and family.tested
        and family.kind != "unknown"
        and not isinstance(family.unsupported, str)
    )


def check(name):
    verified = check_family(name, builder(name), source(name))
    assert_has_defaults(name, stock_config(name).to_dict())
    if verified and families.find(name).kind in ("learned", "patches", "sinusoidal", "t5"):
        whole, bare = (
            read_config(transformers.CONFIG_MAPPING[name]()),
            read_config({"model_type": name}),
        )
        assert (bare._own(), bare.layers) == (whole._own(), whole.layers), "the row's sizes"
    return verified


@pytest.mark.parametrize("name", list(filter(can_be_verified, NAMES)))
def test_a_verified_reading_is_all_that_the_model_does(name):
    check(name)


@pytest.mark.parametrize(
    ("schemes", "fault"),
    [
        ({}, "the reading lacks SwinRelativePositionBias"),
        ({"main": GridDistances((7, 8))}, "the reading lacks SwinRelativePositionBias"),
        ({"main": ClippedDistances(84, 84)}, "the reading lacks SwinRelativePositionBias"),
        ({"main": GridDistances((7, 7)), "table": Learned(3137, 96)}, "the model lacks table"),
    ],
)
def test_a_wrong_or_incomplete_reading_is_caught(schemes, fault):
    config, model = builder("swin")({})
    with pytest.raises(AssertionError, match=fault):
        assert_accounts_for(
            dataclasses.replace(read_config(config), schemes=schemes), observe(model)
        )
