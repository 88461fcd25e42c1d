"""The rules for llama.cpp and the reading of GGUF files, held to llama.cpp's own results."""

import copy
import dataclasses
import json

import numpy as np
import pytest
from engines.llama_cpp import TOKENS, Model, conversion, gguf, torch
from engines.models import MODELS, rope, windows, yarn

from posenc import RoPE, convert_layout, read_config
from posenc.checkpoints.extension.engines.rules import load_rules

LENGTH = 256
ROWS = load_rules("llama_cpp")["models"]
ALL = [(name, *model) for name, models in MODELS.items() for model in models]
EXTENDED = [model for model in ALL if any(model[1] in row["classes"] for row in ROWS)]
TABLES = ("bert", "gpt2")


def named(models):
    return pytest.mark.parametrize("model", models, ids=lambda m: f"{m[0]}-{m[1]}", indirect=True)


@pytest.fixture(scope="module")
def built():
    return {}


@pytest.fixture
def model(request, built, tmp_path_factory):
    key = repr(request.param)
    if key not in built:
        built[key] = Measured(tmp_path_factory.mktemp("model"), *request.param)
    return built[key]


class Measured(Model):
    """A model, and how closely the two programs agree on it before anything is changed."""

    def __init__(self, folder, architecture, *model):
        super().__init__(folder, *model)
        self.architecture = architecture
        self.tokens = TOKENS[:64] if architecture in (*TABLES, "starcoder") else TOKENS
        self.plain = self.in_transformers(self.config, self.tokens)
        self.noise = gap(self.in_llama_cpp(self.convert(self.config), (), self.tokens), self.plain)

    def same(self, a, b):
        return gap(a, b) < max(5 * self.noise, 1e-4)


def gap(a, b):
    return np.abs(a - b).max() / b.std()


def layers(reading):
    return [reading.schemes.get(name) for name in reading.layers]


def numbers(reading):
    """Every number that turns a query of a long text, layer by layer."""
    found = [reading.softmax_factor]
    for scheme in layers(reading):
        pinned = scheme and scheme.for_length(LENGTH)
        found += [*pinned.frequencies, pinned.attention_factor] if pinned else [-1]
    return found


def turn_alike(a, b):
    return numbers(read_config(a)) == pytest.approx(numbers(read_config(b)), rel=1e-6, abs=1e-25)


def permutes(model, path, layer, scheme):
    """Whether the converter has reordered a layer's query weights."""
    name = f"blk.{layer}.attn_q.weight"
    stored = next((t.data for t in gguf.GGUFReader(path).tensors if t.name == name), None)
    weights = model.load(model.config).state_dict()
    given = [w for key, w in weights.items() if key.endswith(f".{layer}.self_attn.q_proj.weight")]
    if stored is None or not given or np.array_equal(stored, given[-1]):
        return False
    moved = convert_layout(given[-1].numpy(), scheme, "interleaved")
    assert np.array_equal(stored, moved)
    return True


@named(ALL)
def test_a_file_is_read_as_the_config_that_gives_the_same_logits(model):
    # llama.cpp looks GELU up in a table of float16, which leaves 2e-3; other models are at 1e-5.
    assert model.noise < 5e-3
    path = model.convert(model.config)
    file, config = read_config(path), read_config(model.config)
    assert (file.model_type, file.assumptions) == (model.architecture, ())
    # A vision tower, which the file does not hold, may have doubts of its own.
    assert not read_config(model.config.get("text_config", model.config)).assumptions
    first = next(i for i, scheme in enumerate(layers(config)) if scheme)
    ours, theirs = layers(file)[first], layers(config)[first]
    if not isinstance(theirs, RoPE):
        assert layers(file) == layers(config)[: model.config.get("num_layers")]
        return
    assert turn_alike(path, model.config)
    assert (ours.dim, ours.axes) == (theirs.dim, theirs.axes)
    assert ours.layout == ("interleaved" if permutes(model, path, first, theirs) else theirs.layout)


def test_every_class_of_a_row_is_converted_as_one_that_is_run():
    for row in ROWS:
        run = {conversion.get_model_class(name) for name, *_ in MODELS[row["architecture"]]}
        assert {conversion.get_model_class(name) for name in row["classes"]} <= run


def extend(cli, model, config, method, engines=()):
    """The new config and the report on llama.cpp, or two Nones if the command refuses."""
    output = model.folder / "long.json"
    options = ["--method", method] if method else []
    options += [word for engine in engines for word in ("--for", engine)]
    done = cli(
        "extend",
        model.save(config),
        "--length",
        LENGTH,
        "-o",
        output,
        "--force",
        "--json",
        *options,
    )
    if done.code:
        return None, None
    return json.loads(output.read_text()), json.loads(done.out)["engines"]["llama.cpp"]


def check(cli, model, config, method):
    """Hold one extension's report to llama.cpp, with every remedy that it names."""
    extended, report = extend(cli, model, config, method)
    intended = model.in_transformers(extended)
    path = model.convert(extended)
    same = model.same(model.in_llama_cpp(path), intended)
    file = gguf.GGUFReader(path).fields[f"{model.architecture}.context_length"].contents()
    assert (same, file == LENGTH) == (
        not report["differences"].keys() - {"length"},
        "length" not in report["differences"],
    )
    assert turn_alike(path, extended) == same
    if not turn_alike(extended, model.config):
        assert not model.same(intended, model.plain)

    accepted, _ = extend(cli, model, config, method, ["llama.cpp"])
    mended = {"method": None, "engines": ["llama.cpp"], "flags": {}, "unset": []} in report[
        "remedies"
    ]
    assert (accepted is not None) == (report["agrees"] or mended)
    for remedy in report["remedies"]:
        other, _ = extend(cli, model, config, remedy["method"] or method, remedy["engines"])
        if other != extended:
            intended, path = model.in_transformers(other), model.convert(other)
            extended = other
        assert model.same(model.in_llama_cpp(path, remedy["flags"].get("llama.cpp", ())), intended)
    return report


@named([model for model in EXTENDED if model[0] not in TABLES])
def test_the_usual_extension(cli, model):
    check(cli, model, model.config, None)


def of(*architectures):
    return named([next(m for m in ALL if m[0] == name) for name in architectures])


@of(
    "llama",
    "qwen3",
    "qwen2vl",
    "gemma2",
    "gemma3",
    "olmo2",
    "phi3",
    "nemotron",
    "command-r",
    "deepseek2",
    "gpt-oss",
)
def test_linear(cli, model):
    check(cli, model, model.config, "linear")


@of("llama", "gemma", "nemotron")
def test_dynamic_is_never_obeyed(cli, model):
    assert check(cli, model, model.config, "dynamic")["remedies"]


@of("llama")
@pytest.mark.parametrize(
    "option",
    [{"attention_factor": 1.5}, {"beta_fast": 4.0}, {"beta_slow": 4.0}, {"truncate": False}],
    ids=str,
)
def test_the_options_of_yarn_are_lost(cli, model, option):
    assert check(cli, model, model.config | yarn(**option), None)["remedies"]


@of("gemma", "phi2", "stablelm")
def test_the_base_is_lost(cli, model):
    parameters = model.config["rope_parameters"] | rope()["rope_parameters"]
    report = check(cli, model, model.config | {"rope_parameters": parameters}, None)
    assert "freq_base=float:500" in report["message"]


@pytest.mark.parametrize(
    ("architecture", "settings", "cause"),
    [
        ("qwen3vl", rope(mrope_section=[4, 2, 2], mrope_interleaved=True), "leaves over"),
        ("exaone4", windows(4), "sliding window"),
        ("starcoder2", {"sliding_window": 32}, "set sliding_window to null"),
        ("smollm3", {"no_rope_layers": [1, 0, 1, 1]}, "other layers"),
    ],
)
def test_a_model_that_differs_before_it_is_extended(cli, tmp_path, architecture, settings, cause):
    name, family, usual = MODELS[architecture][0]
    model = Model(tmp_path, name, family, usual | settings)
    result = model.in_llama_cpp(model.convert(model.config))
    assert gap(result, model.in_transformers(model.config)) > 1e-2
    assert cause in extend(cli, model, model.config, None)[1]["message"]


@of(*TABLES)
def test_a_learned_table_grows(cli, model, tmp_path):
    model.save(model.config)
    done = cli("extend", model.folder, "--length", LENGTH, "--for", "llama.cpp", "-o", tmp_path)
    assert done.code == 0, done.err
    longer = copy.copy(model)
    longer.folder = tmp_path
    config = json.loads((tmp_path / "config.json").read_text())
    assert model.same(longer.in_llama_cpp(longer.convert(config)), longer.in_transformers(config))


def turned_as_read(model, reading):
    """The logits of transformers, given the angles of a reading in place of its own."""
    loaded = model.load(model.config)
    for layer, scheme in zip(loaded.model.layers, layers(reading), strict=True):
        pinned = dataclasses.replace(scheme, axes=None).for_length(LENGTH)
        # gpt-oss has one column for each pair, and the others one for each channel.
        frequencies = np.tile(pinned.frequencies, 1 if model.architecture == "gpt-oss" else 2)
        angles = torch.tensor(np.outer(range(len(TOKENS)), frequencies))[None]
        rows = tuple((pinned.attention_factor * f(angles)).float() for f in (torch.cos, torch.sin))
        layer.self_attn.scaling *= reading.softmax_factor / read_config(model.config).softmax_factor
        layer.self_attn.register_forward_pre_hook(
            lambda _, args, named, rows=rows: (args, named | {"position_embeddings": rows}),
            with_kwargs=True,
        )
    with torch.no_grad():
        return loaded(torch.tensor(TOKENS)[None]).logits[0, -1].numpy()


LINEAR = {"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}
YARN = LINEAR | {"rope.scaling.type": "yarn", "rope.scaling.original_context_length": 64}
GAIN = {"rope.scaling.attn_factor": 1.3}
DIVISORS = {"rope_freqs.weight": np.arange(1, 9)}
UNREAD = {"rope.scaling.yarn_truncate": False, "rope.scaling.yarn_attn_factor": 2.0}
FILES = [
    ("llama", GAIN, {}),
    ("llama", GAIN | LINEAR, {}),
    ("llama", GAIN | YARN, {}),
    ("llama", YARN, DIVISORS),
    ("llama", GAIN | LINEAR, DIVISORS),
    ("llama", YARN | UNREAD | {"rope.scaling.yarn_beta_fast": 4.0}, {}),
    ("gemma2", YARN | {"rope.freq_base_swa": 50.0}, {}),
    ("gemma3", YARN | GAIN, {}),
    ("gpt-oss", {"rope.freq_base_swa": 50.0}, {}),
    ("deepseek2", GAIN, {}),
    ("deepseek2", LINEAR, {}),
    ("hunyuan-dense", {"rope.scaling.alpha": 50.0}, {}),
]


@pytest.mark.parametrize(
    ("model", "keys", "tensors"),
    [(next(m for m in ALL if m[0] == name), *rest) for name, *rest in FILES],
    ids=[f"{name}-{i}" for i, (name, *_) in enumerate(FILES)],
    indirect=["model"],
)
def test_keys_that_no_converter_writes_so(model, keys, tensors):
    path = model.convert(model.config, keys, tensors)
    result = model.in_llama_cpp(path)
    assert model.same(result, turned_as_read(model, read_config(path)))
    assert not model.same(result, model.plain)
