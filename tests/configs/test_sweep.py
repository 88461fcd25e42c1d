"""Every rotary model type of the installed transformers, against the model's own code."""

import copy

import pytest
from configs.agreement import assert_agrees
from configs.rotations import observe
from configs.sweep import (
    NOT_UNDERSTOOD,
    each,
    rotary_types,
    runnable_config,
    transformers,
    understood,
)

from posenc import read_config
from posenc.checkpoints.configs import families

pytestmark = pytest.mark.filterwarnings("ignore")


def with_usable_defaults():
    """One default config has heads of 73 channels, which cannot be paired."""
    return [name for name in understood() if name != "qwen3_omni_moe_text"]


def reading(source):
    model = read_config(source)
    return [model.schemes.get(name) for name in model.layers], model.trained_length


def test_every_type_agrees_with_its_own_code():
    def check(name):
        config = runnable_config(name)
        model = read_config(config)
        assert not any(note.startswith(f"assumed: {name} ") for note in model.notes)
        assert_agrees(model, observe(rotary_types()[name][0], config))

    each(understood(), check)


YARN = {"rope_type": "yarn", "factor": 3.0, "original_max_position_embeddings": 500}
# Phi's configs use "yarn" for LongRoPE. DeepSeek-V4's own code has no attention factor, which
# transformers drops only for a flat rope_scaling. Llama 4's tower ignores the type.
NO_YARN = ("phi3", "phi4_multimodal", "deepseek_v4", "llama4_vision_model")


@pytest.mark.parametrize(("half", "changes"), [(0, YARN), (1, {"partial_rotary_factor": 0.5})])
def test_other_parameters_agree_wherever_the_model_runs(half, changes):
    names, ran = [name for name in understood()[half::2] if name not in NO_YARN], []

    def check(name):
        config = runnable_config(name)
        given = getattr(config, "rope_parameters", None) or {}
        for parameters in [own for own in given.values() if isinstance(own, dict)] or [given]:
            is_grid = parameters.get("rope_type") == "axial"
            parameters |= {"rope_theta": 777.0} | ({} if is_grid else changes)
        try:
            seen = observe(rotary_types()[name][0], config)
        except (RuntimeError, ValueError, KeyError, TypeError):
            return
        ran.append(name)
        assert_agrees(read_config(config), seen)

    each(names, check)
    assert len(ran) > 0.8 * len(names)


def test_the_rest_are_reported_as_not_understood():
    for name in NOT_UNDERSTOOD:
        notes = read_config(runnable_config(name)).notes
        assert any(note.startswith(f"not understood: {name} ") for note in notes), name


def test_the_published_count(request):
    agree, total = len(understood()), len(rotary_types())
    assert agree >= 0.95 * total
    page = (request.config.rootpath / "docs" / "checkpoints.md").read_text("utf-8")
    if f"transformers {transformers.__version__}" in page:
        assert f"{agree} of {total}" in page


def test_the_defaults_in_the_table_are_those_of_transformers():
    def check(name):
        assert reading({"model_type": name}) == reading(rotary_types()[name][1]())

    each(with_usable_defaults(), check)


LINEAR = {"factor": 2.0, "original_max_position_embeddings": 64}
OLDER_KEYS = {
    "a base": {"rope_theta": 777.0},
    "a foreign base": {"rotary_emb_base": 777.0},
    "a share": {"partial_rotary_factor": 0.75},
    "a scaling": {"rope_scaling": {"rope_type": "linear", **LINEAR}},
    "a scaling by type": {"rope_scaling": {"type": "linear", **LINEAR}},
    "flat parameters": {"rope_parameters": {"rope_type": "linear", **LINEAR}},
    "a length": {"max_position_embeddings": 7777},
}


@pytest.mark.parametrize("keys", OLDER_KEYS.values(), ids=OLDER_KEYS)
def test_a_reading_is_verified_only_if_transformers_takes_the_keys_alike(keys):
    tried = []

    def check(name):
        config = {"model_type": name, **keys}
        try:
            is_verified = read_config(config).verified
            loaded = is_verified and transformers.CONFIG_MAPPING[name].from_dict(
                copy.deepcopy(config)
            )
            theirs = loaded and reading(loaded)
        except Exception:
            return  # Such as a scaling on a vision tower, which one of the two refuses.
        tried.append(is_verified)
        assert not is_verified or reading(config) == theirs

    each([name for name in families.names() if name in transformers.CONFIG_MAPPING], check)
    assert len(tried) > 500
    assert sum(tried) > 150 or "rope_theta" not in keys


def test_what_transformers_saves_is_verified_unless_the_table_says_why_not():
    unverified = []
    for name in with_usable_defaults():
        model = read_config(runnable_config(name))
        assert not any("transformers disagrees" in doubt for doubt in model.assumptions), name
        unverified += [name] * (not model.verified)
    assert len(unverified) < 0.2 * len(with_usable_defaults()), unverified


def test_a_model_of_parts_has_the_reading_of_its_text_model():
    def check(name):
        try:
            config = transformers.CONFIG_MAPPING[name]()
        except Exception:
            return
        text = getattr(config, "text_config", None)
        if getattr(text, "model_type", None) in with_usable_defaults():
            assert reading(config) == reading(text)
            assert reading({"model_type": name})[0]
            bare = {"model_type": name, "text_config": {"model_type": text.model_type}}
            if read_config(bare).verified:
                assert reading(bare) == reading(type(config).from_dict(copy.deepcopy(bare)))

    each([name for name in families.names() if families.find(name).kind == "parts"], check)
