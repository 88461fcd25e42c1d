"""A family counts as tested only if it is held to its own code here or in the rotary sweep."""

import inspect
import re
import sys

import numpy as np
import pytest
from configs.sweep import each, understood
from hf.shrunk import run, shrunk_model
from hf.tiny import torch, transformers

from posenc import ALiBi, Learned, Sinusoidal, T5Buckets, read_config
from posenc.checkpoints.configs import families

pytestmark = pytest.mark.filterwarnings("ignore")

# These do not run small on text alone. The sweep in tests/sweeps/test_families.py has them.
ELSEWHERE = {
    *("blip_2_qformer", "bloom", "bridgetower_text_model", "decision_transformer", "longt5"),
    *("kosmos_2_5_text_model", "kosmos_2_text_model", "moonshine_streaming_encoder", "moshi_depth"),
    *("mpt", "reformer", "sam3_lite_text_text_model", "speech_to_text", "tvp", "vilt", "whisper"),
    "xlnet",
}
LENGTH = 9


def named(*kinds):
    rows = map(families.find, families.names())
    return sorted({row.name for row in rows if row.kind in kinds and row.tested} - ELSEWHERE)


def test_every_tested_rotary_family_is_in_a_sweep():
    by_keys = {family.name for family in families.with_key_patterns()}
    assert set(named("rope")) - by_keys - {"mpnet"} <= set(understood())


def test_every_model_of_parts_is_one_of_transformers():
    assert set(named("parts", "patches")) <= set(transformers.CONFIG_MAPPING.keys())


def position_tensors(model):
    tensors = [*model.named_parameters(), *model.named_buffers()]
    pattern = "(?<!re)pos(?!t|e)|wpe|rotary|relative"
    return [t for name, t in tensors if re.search(pattern, name) and t.is_floating_point()]


def assert_reads_rows(model, table, first):
    """The tokens read the rows from `first` on, and no others."""
    wanted, rows = run(model, LENGTH), table.view(-1, table.shape[-1])
    kept = rows.clone()
    for row, is_read in ((first - 1, 0), (first, 1), (first + LENGTH - 1, 1), (first + LENGTH, 0)):
        rows[row] = torch.randn(len(rows[row]))
        assert torch.equal(run(model, LENGTH), wanted) != is_read, f"row {row}"
        rows.copy_(kept)


def test_each_table_has_the_shape_the_rows_and_the_values_of_its_scheme():
    def check(name):
        model = shrunk_model(name).requires_grad_(False)
        schemes = read_config(model.config).schemes
        scheme = next(s for s in schemes.values() if isinstance(s, (Learned, Sinusoidal)))
        tables = [t for t in position_tensors(model) if t.shape[-1] == scheme.dim]
        if isinstance(scheme, Learned):
            table = next(t for t in tables if t.numel() == scheme.size * scheme.dim)
        else:
            table, first = tables[0], int(scheme.offset)

            np.testing.assert_allclose(
                table[first : first + LENGTH], scheme.table(LENGTH), atol=1e-5
            )
        assert_reads_rows(model, table, int(scheme.offset))

    each([*named("learned", "sinusoidal"), "mpnet"], check)


def test_each_bias_has_the_buckets_and_the_tables_of_its_reading():
    def check(name):
        model = shrunk_model(name, relative_attention_num_buckets=12).requires_grad_(False)
        reading = read_config(model.config)
        owners = [m for m in model.modules() if hasattr(m, "relative_attention_bias")]
        in_each_layer = any("in each layer" in note for note in reading.notes)
        assert len(owners) == len(reading.layers if in_each_layer else reading.schemes)
        for owner, part in zip(
            owners, reading.layers if in_each_layer else reading.schemes, strict=True
        ):
            assert isinstance(reading.schemes[part], T5Buckets)
            owner.relative_attention_bias.weight[:] = torch.arange(12.0)[:, None]
            distances = np.arange(200) - np.arange(200)[:, None]
            theirs = owner.compute_bias(200, 200)[0, 0]
            np.testing.assert_array_equal(reading.schemes[part](distances), theirs)

    each([name for name in named("t5") if not families.find(name).unsupported], check)
    assert named("alibi") == [] and read_config({"model_type": "bloom"}).only() == ALiBi(8)


def test_mpnet_has_t5s_buckets_too():
    distances = torch.arange(-200, 200)
    theirs = type(shrunk_model("mpnet").encoder).relative_position_bucket(distances)
    assert torch.equal(read_config({"model_type": "mpnet"}).schemes["bias"](distances), theirs)


def test_a_model_without_positions_has_no_table_and_ignores_position_ids():
    def check(name):
        model = shrunk_model(name).requires_grad_(False)
        assert not position_tensors(model)
        if "position_ids" in inspect.signature(model.forward).parameters:
            ids = torch.arange(5, 5 + LENGTH)[None]
            near, far = (model(ids, position_ids=at, use_cache=False)[0] for at in (ids, ids + 99))
            assert torch.equal(near, far)
        assert "Rotary" not in str(model)

    each(named("none"), check)


def test_the_stacks_are_those_of_the_saved_class():
    def check(name):
        kind = transformers.CONFIG_MAPPING[name]
        package = sys.modules[kind.__module__.rpartition(".")[0]]
        for saved in (n for n in dir(package) if re.search("Model$|For[A-Z]", n)):
            if "pretrained" in saved.lower() or not issubclass(
                getattr(package, saved), torch.nn.Module
            ):
                continue
            with torch.device("meta"):
                model = getattr(package, saved)(kind(vocab_size=60000))
            parts = {step for key, _ in model.named_parameters() for step in key.split(".")}
            reading = read_config({"model_type": name, "architectures": [saved]})
            assert set(reading.schemes) == parts & {"encoder", "decoder"}, saved

    each(["t5", "umt5", "bart", "marian", "whisper"], check)
