"""Every rotary model type of the installed transformers, against the model's own code."""

import copy

import pytest
from configs.agreement import assert_agrees
from configs.rotations import observe
from configs.sweep import rotary_types, runnable_config, transformers

from posenc import read_config
from posenc.checkpoints.configs import families

pytestmark = pytest.mark.filterwarnings("ignore")

NOT_UNDERSTOOD = {
    "clvp_encoder",
    "esmfold2",
    "gemma4_vision",
    "hunyuan_vl_text",
    "lightglue",
    "mistral_large4_text",
    "molmo3",
    "musicflamingo",
    "nanochat",
    "neucodec",
    "vjepa2",
    "xcodec2",
}


def each(names, check):
    """Run `check` on every name, and report all that fail. Listing the names takes seconds, so
    they are not parameters, which pytest would list even to run another file."""
    failures = {}
    for name in names:
        try:
            check(name)
        except Exception as error:
            failures[name] = f"{type(error).__name__}: {error}"[:200]
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())


def understood():
    return [name for name in rotary_types() if name not in NOT_UNDERSTOOD]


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


@pytest.mark.parametrize(
    ("key", "value", "field"),
    [
        ("rope_theta", 777.0, "base"),
        ("partial_rotary_factor", 0.5, "rotary_dim"),
        ("rope_scaling", {"rope_type": "linear", "factor": 2.0}, "scaling"),
    ],
)
def test_an_older_key_is_read_as_transformers_converts_it(key, value, field):
    dropped, compared = [], []

    def fields(source):
        return [getattr(scheme, field, None) for scheme in reading(source)[0]]

    def check(name):
        kind = rotary_types()[name][1]
        try:
            theirs = fields(kind(**{key: copy.deepcopy(value)}))
        except Exception:
            return  # Such as a scaling on a vision tower, which one of the two refuses.
        compared.append(name)
        if (ours := fields({"model_type": name, key: value})) != theirs:
            # Where transformers drops the key and keeps its default, posenc follows the config.
            dropped.append(name)
            layers = zip(ours, theirs, fields(kind()), strict=True)
            assert all(their in (our, default) for our, their, default in layers)

    each(with_usable_defaults(), check)
    assert len(compared) > 0.7 * len(rotary_types()) and len(dropped) < 0.12 * len(compared)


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

    each([name for name in families.names() if families.find(name).kind == "parts"], check)
