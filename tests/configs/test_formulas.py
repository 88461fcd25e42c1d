"""Families whose rows state their schemes as formulas, as a user meets them."""

import json
import tomllib
from pathlib import Path

import pytest

from posenc import ClippedDistances, Learned, PosencError, hf, read_config
from posenc.checkpoints.configs import families

SAM = {"model_type": "sam_vision_model", "image_size": 512, "window_size": 8}
WAV2VEC2 = {"model_type": "wav2vec2", "num_conv_pos_embeddings": 128}


@pytest.fixture
def saved(tmp_path):
    def save(config):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        path.write_text(json.dumps(config))
        return path

    return save


def test_no_two_tables_have_a_row_of_the_same_name():
    files = Path(families.__file__).parent.glob("*.toml")
    tables = [tomllib.loads(file.read_text("utf-8")) for file in files]
    names = [(part, name) for table in tables for part, rows in table.items() for name in rows]
    assert len(names) == len(set(names)) > 800


@pytest.mark.parametrize(
    "typed",
    [{"image_size": "512", "window_size": 8.0}, {"use_rel_pos": "True"}, {"use_abs_pos": 1}],
)
def test_values_as_people_type_them_read_alike(typed):
    model = read_config(SAM | typed)
    assert model.verified
    assert set(model.schemes.values()) == {
        Learned(32 * 32, 768),
        ClippedDistances(7, 7),
        ClippedDistances(31, 31),
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"patch_size": 0}, "cannot have .*patch_size = 0"),
        ({"patch_size": None}, "cannot have .*patch_size = None"),
        ({"patch_size": 1024}, "cannot have .*patch_size = 1024"),
        ({"window_size": [7, 3]}, r"cannot have .*window_size = \(7, 3\)"),
        ({"window_size": 7.5}, "cannot have .*window_size = 7.5"),
        ({"image_size": "large"}, "image_size must be a finite number, got 'large'"),
        ({"use_rel_pos": "maybe"}, "use_rel_pos must be true or false"),
        ({"global_attn_indexes": [0] * 10**5}, "global_attn_indexes has 100,000 entries"),
    ],
)
def test_a_bad_value_is_named(changes, message):
    with pytest.raises(PosencError, match=message):
        read_config(SAM | changes)


def test_a_convolution_is_understood_by_saying_so(cli, saved):
    model = read_config(WAV2VEC2)
    assert (model.verified, model.schemes, model.mechanisms) == (True, {}, ("convolution",))
    with pytest.raises(PosencError, match="tells position by convolution"):
        model.only()
    printed = cli("inspect", saved(WAV2VEC2)).out
    assert "positions by     convolution" in printed and "no positional encoding" not in printed
    assert json.loads(cli("inspect", saved(WAV2VEC2), "--json").out)["mechanisms"] == [
        "convolution"
    ]
    assert "by convolution" in cli("plot", "spectrum", saved(WAV2VEC2)).err


def test_only_gives_the_main_scheme_beside_further_ones():
    model = read_config({"model_type": "layoutlm"})
    assert model.only() == Learned(512, 768)
    assert Learned(1024, 768) in model.schemes.values()
    with pytest.raises(PosencError, match="3 schemes"):
        read_config(SAM).only()


def test_a_model_whose_positions_are_in_a_missing_part_is_not_said_to_have_none(cli, saved):
    for keys in ({}, {"backbone": "facebook/dinov2-small"}):
        config = {"model_type": "depth_anything", **keys}
        assert not read_config(config).understood
        assert "no positional encoding" not in cli("inspect", saved(config)).out


@pytest.mark.parametrize(("backbone", "verified"), [("resnet50", True), ("swin_tiny", False)])
def test_a_backbone_that_is_only_named_is_verified_only_if_known(backbone, verified):
    model = read_config({"model_type": "detr", "backbone": backbone})
    assert (model.understood, model.verified) == (True, verified)
    assert model.mechanisms == ("backbone.convolution",) * verified


@pytest.mark.parametrize(
    ("other", "code", "words"),
    [
        (WAV2VEC2, 0, "same"),
        (WAV2VEC2 | {"num_conv_pos_embeddings": 64}, 1, "num_conv_pos_embeddings"),
        ({"model_type": "resnet"}, 1, "whose settings posenc does not compare"),
        ({"model_type": "mamba"}, 1, "A tells position by convolution"),
        (SAM, 1, "A has nothing in its place"),
    ],
)
def test_diff_never_calls_two_mechanisms_the_same_by_their_name(cli, saved, other, code, words):
    result = cli("diff", saved(WAV2VEC2), saved(other))
    assert (result.code, words in " ".join(result.out.split())) == (code, True), result


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (WAV2VEC2, "wav2vec2 tells position by convolution"),
        (SAM, "by Learned and ClippedDistances"),
        ({"model_type": "swin"}, "swin tells position by GridDistances"),
        ({"model_type": "detr"}, "detr tells position by Sinusoidal"),
        (
            {"model_type": "deberta-v2", "relative_attention": True, "position_buckets": 256}
            | {"position_biased_input": False, "pos_att_type": ["p2c", "c2p"]},
            "LogBuckets",
        ),
    ],
)
def test_extend_refuses_a_mechanism_by_name(config, named):
    with pytest.raises(PosencError, match=named):
        hf.extend(config, 2**16)


@pytest.mark.parametrize(("name", "rows"), [("clip", 99), ("owlvit", 16)])
def test_an_older_section_counts_only_where_transformers_reads_it(name, rows):
    transformers = pytest.importorskip("transformers")
    sections = {"text_config": {}, "text_config_dict": {"max_position_embeddings": 99}}
    model = read_config({"model_type": name, **sections})
    assert (model.only().size, model.verified) == (rows, name == "clip")
    assert transformers.CONFIG_MAPPING[name](**sections).text_config.max_position_embeddings == rows


def test_a_nested_model_that_lacks_its_text_model_is_not_verified():
    detector = {"model_type": "sam3", "vision_config": {}}
    assert not read_config({"model_type": "sam3_video", "detector_config": detector}).verified
