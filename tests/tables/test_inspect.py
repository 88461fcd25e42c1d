import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from tables.handmade import DTYPES, learned, table

import posenc

safetensors = pytest.importorskip("safetensors.numpy")

STORED = Path(__file__).parent.parent / "stored" / "tables"


@pytest.fixture
def tables(cli):
    def run(*arguments):
        result = cli("inspect", *arguments, "--json")
        assert (result.code, result.err) == (0, "")
        return {found["name"]: found for found in json.loads(result.out)["tables"]}

    return run


@pytest.mark.parametrize(
    "name", ["float32.npy", "bfloat16.safetensors", "float32.csv", "float16.json"]
)
def test_stored_samples_open(tables, name):
    (found,) = tables(STORED / name).values()
    assert posenc.from_dict(found["scheme"]) == posenc.Sinusoidal(6, base=100)
    assert (found["start"], found["size"], found["rounded_to"]) == (3, 8, name.split(".")[0])


def test_the_keys_of_the_report(tables, saved):
    assert tables(saved("t", learned(40, 8)))[""] | {"notes": []} == {
        "name": "",
        "shape": [40, 8],
        "dtype": "float32",
        "kind": "learned",
        "scheme": None,
        "preset": None,
        "size": 40,
        "start": 0,
        "max_error": None,
        "rounded_to": "float32",
        "computed_in": None,
        "zero_rows": [],
        "notes": [],
        "python": None,
    }


def test_a_doubt_is_printed_first(cli, saved):
    values = table(100, 8, base=1e5, endpoint=True, computed_in="bfloat16").astype(np.float32)
    headline, first, *rest = cli("inspect", saved("t", values)).out.splitlines()
    assert headline.endswith("a sinusoid whose settings the numbers cannot tell")
    assert first.startswith("  doubt        the numbers cannot tell the base")
    assert not any("python" in line for line in rest)


@pytest.mark.parametrize("settings", [{"endpoint": True}, {"base": 500.0, "gain": 0.5}])
def test_the_python_line_rebuilds_the_table(cli, saved, settings):
    values = table(40, 16, start=2, layout="half", **settings)
    out = cli("inspect", saved("t", values)).out
    facts = {line[:15].strip(): line[15:] for line in out.splitlines()[1:]}
    assert np.abs(eval(facts["python"]) - values).max() < 1e-7
    assert (facts["start"], facts["table"]) == ("position 2", "40 x 16 in float64")
    assert facts["layout"].startswith("half")


WEIGHTS = {
    "encoder.embed_positions.weight": table(40, 16, layout="half", endpoint=True),
    "decoder.embed_positions.weight": learned(20, 16),
    "decoder.embed_tokens.weight": learned(30, 16),
    "layer.0.rel_pos_embed": learned(30, 16),
    "position_ids": np.arange(40)[None],
}
KINDS = {"encoder.embed_positions.weight": "whisper", "decoder.embed_positions.weight": None}


def presets_of(found):
    return {name: one["preset"] for name, one in found.items()}


@pytest.mark.parametrize("form", ["safetensors", "npz", "compressed", "torch", "json", "shards"])
def test_position_tables_are_found_among_weights(tables, tmp_path, form):
    path = tmp_path / "weights"
    if form == "safetensors":
        safetensors.save_file(WEIGHTS, path)
    elif form == "torch":
        torch = pytest.importorskip("torch")
        torch.save({name: torch.tensor(value) for name, value in WEIGHTS.items()}, path)
    elif form == "json":
        path.write_text(json.dumps({name: value.tolist() for name, value in WEIGHTS.items()}))
    elif form == "shards":
        path.mkdir()
        shards = {name: f"part-{i}.safetensors" for i, name in enumerate(WEIGHTS)}
        for name, shard in shards.items():
            safetensors.save_file({name: WEIGHTS[name]}, path / shard)
        (path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    else:
        with open(path, "wb") as file:
            (np.savez if form == "npz" else np.savez_compressed)(file, **WEIGHTS)
    assert presets_of(tables(path)) == KINDS


def test_tensor_picks_by_part_of_a_name(tables, refused, tmp_path, saved):
    path = tmp_path / "w.safetensors"
    safetensors.save_file(WEIGHTS, path)
    assert list(tables(path, "--tensor", "decoder")) == ["decoder.embed_positions.weight"]
    assert list(tables(path, "--tensor", "tokens")) == ["decoder.embed_tokens.weight"]
    assert "2 tensors" in refused("inspect", path, "--tensor", "embed")
    assert "try " in refused("inspect", path, "--tensor", "wpe")
    assert "int64" in refused("inspect", path, "--tensor", "position_ids")
    assert "no name" in refused("inspect", saved("t", learned(9, 9)), "--tensor", "pe")


def test_weights_without_a_table_stand_for_their_config(cli, refused, tmp_path, saved):
    path = tmp_path / "model.safetensors"
    safetensors.save_file({"q.weight": learned(8, 8), "k.weight": learned(8, 8)}, path)
    assert "--tensor" in refused("inspect", path)
    saved("config", {"model_type": "llama", "hidden_size": 64, "num_attention_heads": 2})
    assert "RoPE(32)" in cli("inspect", path).out


@pytest.mark.parametrize("form", ["fortran", "big-endian", "bfloat16"])
def test_forms_of_npy(tables, saved, form):
    values = {
        "fortran": np.asfortranarray,
        "big-endian": lambda values: values.astype(">f4"),
        "bfloat16": lambda values: values.astype(DTYPES["bfloat16"]),
    }[form](table(40, 16))
    found = tables(saved("t", values))[""]
    assert (found["preset"], found["notes"]) == ("transformer", [])


@pytest.mark.parametrize("zipped", [True, False])
def test_a_training_checkpoint(tables, tmp_path, zipped):
    torch = pytest.importorskip("torch")
    pe = torch.tensor(table(40, 16)).bfloat16().unsqueeze(1)
    state = {"epoch": 3, "model": {"pos.pe": pe, "w": torch.ones(4, 4)}}
    torch.save(state, tmp_path / "last.ckpt", _use_new_zipfile_serialization=zipped)
    assert presets_of(tables(tmp_path / "last.ckpt")) == {"model.pos.pe": "transformer"}


def test_a_name_is_never_markup_or_a_line_of_its_own(cli, tmp_path):
    path = tmp_path / "t.safetensors"
    safetensors.save_file({"[red]x\x1b[2J\nsame": table(9, 8)}, path)
    for result in cli("inspect", path), cli("diff", path, "whisper"):
        assert r"[red]x\x1b[2J\nsame" in result.out


def test_a_million_rows_are_read_in_pieces(tables, saved):
    path = saved("t", table(10**6, 8, computed_in="float32"))
    tracemalloc.start()
    found = tables(path)[""]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found["preset"], found["size"], found["computed_in"]) == (
        "transformer",
        10**6,
        "float32",
    )
    assert peak < path.stat().st_size / 3


def test_only_the_table_of_a_huge_file_is_read(tables, tmp_path):
    values, huge = table(40, 16).astype("<f4").tobytes(), 2**33
    entries = {
        "wpe.weight": {"dtype": "F32", "shape": [40, 16], "data_offsets": [0, len(values)]},
        "wte.weight": {
            "dtype": "F32",
            "shape": [huge // 64, 16],
            "data_offsets": [len(values), len(values) + huge],
        },
    }
    header = json.dumps(entries).encode()
    path = tmp_path / "huge.safetensors"
    with open(path, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header + values)
        file.truncate(file.tell() + huge)
    tracemalloc.start()
    found = tables(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert presets_of(found) == {"wpe.weight": "transformer"}
    assert peak < 2**24


def test_whisper(tables, published):
    found = tables(published("openai/whisper-tiny"), "--weights")
    encoder, decoder = (found[f"model.{n}coder.embed_positions.weight"] for n in ("en", "de"))
    assert (encoder["preset"], encoder["size"], encoder["start"]) == ("whisper", 1500, 0)
    assert (encoder["rounded_to"], decoder["kind"]) == ("float16", "learned")
    assert encoder["max_error"] < 2.5e-4


@pytest.mark.parametrize(
    ("model", "shape"),
    [("openai-community/gpt2", [1024, 768]), ("distilbert/distilbert-base-uncased", [512, 768])],
)
def test_learned_tables_on_the_hub(tables, model, shape):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(model, "model.safetensors"))
    except Exception as error:
        pytest.skip(f"{model} cannot be reached: {type(error).__name__}")
    (found,) = tables(model, "--weights").values()
    assert (found["kind"], found["shape"]) == ("learned", shape)
