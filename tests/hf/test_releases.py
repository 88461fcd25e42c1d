"""The families that the early releases of transformers 5 treat differently.

CI runs these on the oldest declared release and on the pinned one.
"""

import json
from importlib import metadata

import pytest
from hf.tiny import TRAINED, needs, output, tiny_config, tiny_model, torch, transformers

import posenc
from posenc.checkpoints.extension.plan import plan_extension
from posenc.checkpoints.extension.releases import is_installed_before
from posenc.hf import extend, patch

pytestmark = pytest.mark.filterwarnings("ignore:the installed transformers")

LONGER = 160
ORIGINAL = "original_max_position_embeddings"
YARN = {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 2048}
GEMMA = {"model_type": "gemma3_text", "max_position_embeddings": 2048, "rope_scaling": None}
OLMO = {"model_type": "olmo3", "max_position_embeddings": 2048, "rope_theta": 5e5}


@pytest.fixture
def install(monkeypatch):
    """Make posenc see a given release of transformers, or none."""

    def pretend(release):
        def version(name):
            if release is None:
                raise metadata.PackageNotFoundError(name)
            return release

        monkeypatch.setattr(metadata, "version", version)

    return pretend


@pytest.mark.parametrize(
    ("family", "method"),
    [
        ("gemma3_text", "yarn"),
        ("olmo3", "yarn"),
        ("modernbert", "linear"),
        pytest.param("modernbert", "yarn", marks=needs("5.9", "ModernBERT loads no YaRN")),
    ],
)
def test_a_folder_extended_twice_loads_and_can_be_patched(family, method, cli, tmp_path):
    model = tiny_model(family)
    model.save_pretrained(tmp_path / "0")
    for step, length in enumerate((2 * TRAINED, LONGER)):
        old, new = tmp_path / str(step), tmp_path / str(step + 1)
        assert cli("extend", old, "--length", length, "--method", method, "-o", new).code == 0
    loaded = type(model).from_pretrained(new)
    stock = output(loaded, LONGER)
    assert (stock - output(model, LONGER)).abs().max() > 1e-3
    torch.testing.assert_close(
        output(extend(model, LONGER, method), LONGER), stock, rtol=0, atol=1e-6
    )
    torch.testing.assert_close(output(patch(loaded), LONGER), stock, rtol=0, atol=1e-4)


def test_olmo3_with_yarn_as_it_is_published_can_be_patched():
    model = tiny_model("olmo3", rope_scaling=YARN | {ORIGINAL: TRAINED // 4}, rope_theta=5e5)
    stock = output(model)
    far = output(patch(model), position_ids=torch.arange(20)[None] + 10**7)
    torch.testing.assert_close(far, stock, rtol=0, atol=1e-4)


@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
def test_modernbert_can_be_patched_with_each_attention(implementation):
    model, other = (tiny_model("modernbert", attn_implementation=implementation) for _ in range(2))
    stock = output(other)
    far = output(patch(model), position_ids=torch.arange(20)[None] + 10**7)
    torch.testing.assert_close(far, stock, rtol=0, atol=1e-4)
    assert torch.equal(output(other), stock)


def test_an_attention_with_a_rotary_module_of_its_own_is_refused():
    """ModernBERT has one under flash attention in transformers 5.0."""
    model = tiny_model("modernbert")
    model.layers[0].attn.rotary_emb = torch.nn.Identity()
    with pytest.raises(posenc.PosencError, match="ModernBertModel has a rotary module of its own"):
        patch(model)


def test_a_path_gives_a_config_or_names_the_release_that_is_needed(tmp_path):
    tiny_config("modernbert").save_pretrained(tmp_path)
    if is_installed_before(9):
        with pytest.raises(posenc.PosencError, match=r"needs transformers 5\.9"):
            extend(tmp_path, LONGER)
    else:
        assert extend(tmp_path, LONGER).max_position_embeddings == LONGER


@pytest.mark.parametrize("release", ["5.0.0", "5.8.1"])
@pytest.mark.parametrize("family", ["gemma3_text", "gemma3n_text"])
def test_yarn_written_for_an_early_release_loads_in_this_one(install, family, release):
    install(release)
    source = GEMMA | {"model_type": family}
    config = json.loads(json.dumps(extend(source, 8192)))
    assert (config["rope_scaling"], config["rope_parameters"][ORIGINAL]) == (YARN, 2048)
    schemes = posenc.read_config(config).schemes
    parameters = transformers.CONFIG_MAPPING[family].from_dict(config).rope_parameters
    assert parameters["full_attention"] == YARN | {"rope_theta": 1e6}
    assert parameters["sliding_attention"] == {"rope_type": "default", "rope_theta": 1e4}
    install(None)
    assert posenc.read_config(extend(source, 8192)).schemes == schemes


@pytest.mark.parametrize(
    ("source", "method", "release"),
    [
        *((GEMMA, "yarn", release) for release in (None, "4.57.6", "5.9.0", "5.10.4", "6.0.0")),
        (GEMMA, "linear", "5.0.0"),
        (GEMMA | {"model_type": "llama"}, "yarn", "5.0.0"),
        (OLMO, "yarn", "5.13.0"),
        (GEMMA | {"model_type": "phimoe"}, "yarn", "5.1.0"),
    ],
)
def test_nothing_is_added_where_the_release_has_no_fault(install, source, method, release):
    install(release)
    extension = plan_extension(source, 8192, method)
    assert "rope_parameters" not in extension.config
    assert not extension.warnings


@pytest.mark.parametrize(
    ("source", "release", "warning"),
    [
        (GEMMA | {"model_type": "modernbert"}, "5.8.1", "needs transformers 5.9"),
        (OLMO, "5.12.1", "needs transformers 5.13"),
        (OLMO | {"rope_parameters": {"rope_theta": 5e5}}, "5.0.0", "scales every layer of olmo3"),
        (GEMMA | {"model_type": "phimoe"}, "5.0.0", "needs transformers 5.1"),
    ],
)
def test_a_fault_that_no_key_avoids_is_a_warning(install, source, release, warning):
    install(release)
    extension = plan_extension(source, 8192, None)
    assert [warning in text for text in extension.warnings] == [True]
    assert extension.config["model_type"] == source["model_type"]
