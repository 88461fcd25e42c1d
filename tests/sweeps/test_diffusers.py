"""Every transformer of diffusers, against a small model of its class that is run whole."""

import contextlib
import dataclasses
import functools
import importlib
import inspect
import json
import re
from pathlib import Path
from unittest import mock

import pytest
from families import probes
from families.blueprint import blueprint, torch
from families.check import _formula_keys, assert_has_defaults, check_family
from families.inventory import observe
from families.observations import assert_accounts_for
from families.probes.diffusers_runs import SUBJECTS, DoesNotRunError

from posenc import PosencError, read_config
from posenc.checkpoints.configs import families

diffusers = pytest.importorskip("diffusers", minversion="0.43")

pytestmark = pytest.mark.filterwarnings("ignore")

probes.load()

CLASSES = {
    name: kind
    for name, kind in sorted(vars(importlib.import_module("diffusers.models.transformers")).items())
    if inspect.isclass(kind) and issubclass(kind, diffusers.ModelMixin)
}

# The sizes of a small model, by the names that they may have. A head keeps its width.
SMALL = {
    2: r"num_(hidden_|mmdit_)?layers|n_layers|(dit_)?depth|num_visual_blocks"
    r"|(num|n)_(attention_|key_value_|kv_|cross_attention_)?heads",
    1: r"num_single(_dit)?_layers|(num|n)_refiner_layers|num_\w*text_blocks|\w*mlp(_width)?_ratio",
    8: r"(joint_attention|cross_attention|pooled_projection|cap_feat|context_in|text_encoder)_dim"
    r"|(in_|dit_)?text_(embed_)?dim2?|caption_channels|ffn?_dim|(moe_)?intermediate_(size|dim)"
    r"|time_(embed_)?dim|approximator_hidden_dim",
}
STACKS = re.compile(
    r"((single|joint|temporal|visual)_)?transformer_blocks|layers"
    r"|((double|double_stream|single_stream|txt_mode)_)?blocks"
)


def default_config(name):
    """The config that the class saves by default, with the changes that it needs to build."""
    parameters = list(inspect.signature(CLASSES[name].__init__).parameters.values())[1:]
    config = {"_class_name": name, "_diffusers_version": diffusers.__version__}
    config |= {each.name: each.default for each in parameters} | probes.SETTINGS.get(name, {})
    return json.loads(json.dumps(config))


def small_config(name):
    config = default_config(name)
    for size, pattern in SMALL.items():
        config |= {key: size for key in config if config[key] and re.fullmatch(pattern, key)}
    return config | SUBJECTS[name].small


def make(config):
    settings = {key: value for key, value in config.items() if key[0] != "_"}
    return CLASSES[config["_class_name"]](**settings).eval()


def depth(model):
    return sum(len(part) for key, part in model.named_children() if STACKS.fullmatch(key))


class Layer(torch.nn.Module):
    """Stands for one block, as `check_family` counts modules of one class and a model has two."""


def builder(base, checked):
    """Only a model that runs counts as built. `checked` collects those with a verified reading."""

    def build(changes):
        config = base | changes
        with mock.patch.object(torch.nn.Linear, "reset_parameters", lambda self: None):
            model = make(config)
        with torch.no_grad(), contextlib.suppress(PosencError):
            if (reading := read_config(config)).verified:
                for tensor in model.parameters():
                    tensor.view(-1).copy_(noise()[: tensor.numel()])
                try:
                    probes.find(config["_class_name"]).run(model)
                except DoesNotRunError:
                    raise
                except Exception:
                    pass  # The check runs the probe again, and reports this.
                checked.append((config, len(reading.layers), depth(model)))
        return config, torch.nn.ModuleList([model, *(Layer() for _ in range(depth(model)))])

    return build


@functools.cache
def noise():
    return torch.rand(2**23, generator=torch.Generator().manual_seed(0)) / 5 - 0.1


def joint_changes(config, keys):
    """Changes that keep a head as wide as its axes: wider heads, more heads, and unequal axes."""

    def doubled(pattern, among=keys):
        return {key: 2 * config[key] for key in among if re.fullmatch(pattern, key)}

    for key in sorted(keys):
        if config[key] and re.search("axes_dim|rope_dim|section", key):
            *first, last = config[key]
            yield doubled(r"\w*head_dim|hidden_size|dim") | {key: [2 * n for n in config[key]]}
            yield {key: [*(n + 2 for n in first), last - 2 * len(first)]}
            if width := doubled("hidden_size|dim"):
                yield width | doubled(r"\w*heads", config)


def check(name):
    """Sweep a class, and return the keys of its schemes and traits that could not be changed."""
    family, small, checked = families.find(name), small_config(name), []
    keys = {*_formula_keys(dataclasses.replace(family, unsupported=None, layers="0"))}
    source = Path(inspect.getfile(CLASSES[name])).read_text("utf-8")
    for changes in ({}, *SUBJECTS[name].modes):
        assert check_family(name, builder(small | changes, checked), source), changes
    for changes in (*SUBJECTS[name].also, *joint_changes(small, keys)):
        config, model = builder(small, checked)(changes)
        reading = read_config(config)
        assert reading.verified, changes
        assert_accounts_for(reading, observe(model))
    assert all(stated == built for _, stated, built in checked), "the number of layers"
    return {key for key in keys if all(config[key] == small[key] for config, *_ in checked)}


def is_verified(name):
    return read_config(default_config(name)).verified


@pytest.mark.parametrize("name", sorted(SUBJECTS))
def test_a_verified_reading_is_all_that_the_model_does(name):
    assert not check(name), "no model that runs has another value for these keys"


@pytest.mark.parametrize("name", sorted(SUBJECTS))
def test_a_row_has_the_defaults_and_the_depth_of_its_class(name):
    config = default_config(name)
    parameters = inspect.signature(CLASSES[name].__init__).parameters
    assert_has_defaults(name, {key: each.default for key, each in parameters.items()})
    assert len(read_config(config).layers) == depth(blueprint(lambda: make(config)))


def test_the_verified_classes_are_those_that_are_swept():
    verified = set(filter(is_verified, CLASSES))
    assert verified == SUBJECTS.keys()
    assert len(verified) >= 45


@pytest.mark.parametrize("name", sorted(CLASSES.keys() - SUBJECTS.keys()))
def test_any_other_class_names_what_is_not_understood(name):
    family, reading = families.find(name), read_config(default_config(name))
    assert family.kind == "unknown" and not reading.understood
    assert f"not understood: {name} {family.note}" in reading.notes
