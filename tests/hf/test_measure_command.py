"""What `posenc measure` prints, draws and refuses."""

import json
import shlex
import shutil
import sys

import pytest
from hf.causal import TOKENS, save_model, word_tokenizer, write_text
from hf.tiny import tiny_config, tiny_model, torch, transformers

from posenc.lab._measure.checkpoint import Checkpoint
from posenc.lab._measure.scoring import check_scoring


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("measure")
    write_text(root / "text.txt", 1000)
    for family in ("llama", "gpt2", "bloom"):
        save_model(root / family, family)
    save_model(root / "gptj", "gptj", rotary_dim=8)
    save_model(root / "longer", "llama", max_position_embeddings=128)
    shutil.copytree(root / "longer", root / "other_words")
    word_tokenizer(TOKENS[:3] + TOKENS[:2:-1]).save_pretrained(root / "other_words")
    shutil.copytree(root / "llama", root / "many_words")
    word_tokenizer([f"w{n}" for n in range(50)] + TOKENS).save_pretrained(root / "many_words")
    shutil.copytree(root / "gpt2", root / "no_words", ignore=shutil.ignore_patterns("token*"))
    tiny_config("llama").save_pretrained(root / "no_weights")
    for family in ("bert", "t5", "vit"):
        transformers.CONFIG_MAPPING[family]().save_pretrained(root / family)
        (root / family / "model.safetensors").touch()
    return root


@pytest.fixture
def measure(cli, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda *words: cli("measure", "--length", 128, "--text", "text.txt", *words)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bert", "bert is an encoder (bert), not a causal"),
        ("t5", "t5 is an encoder-decoder (t5), not a causal"),
        ("vit", "not a causal language model"),
        ("no_weights", "no_weights comes with no weights"),
        ("no_words", "no_words"),
        ("many_words", "its model has only 50"),
        ("llama --length 1k", "text.txt, is too short: it has 1,000 tokens, and --length 1,024"),
        ("llama --text absent.txt", "absent.txt does not exist"),
        ("llama --length 64", "--length is 64, but llama already reaches 64"),
        ("llama --length 1000000m", "GB; give a smaller --length"),
        ("bloom --trained-length 64 --length 1m", "GB; give a smaller --length"),
        ("llama --method ntk", "--method must be one of 'yarn', 'dynamic', 'linear'; got 'ntk'"),
        ("llama --rounds 0", "--rounds must be at least 1"),
        ("gpt2 --method yarn", "gpt2 has no RoPE"),
        ("gpt2 --trained-length 32", "gpt2 has no RoPE and states a length of 64"),
        ("bloom", "give it with --trained-length"),
        ("gptj", "cannot extend gptj"),
        ("llama --against longer", "swap them"),
        ("gpt2 --against gpt2", "gpt2 reaches only 64"),
        ("other_words --against llama", "different tokenizers"),
        ("llama --plot absent/plot.png", "the folder absent does not exist"),
        ("llama --plot plot.jpg", ".png, .svg or .pdf"),
    ],
)
def test_refusals_come_before_any_weights_load(measure, monkeypatch, line, message):
    if "--plot" in line:
        pytest.importorskip("matplotlib")
    monkeypatch.delattr(Checkpoint, "load")
    done = measure(*line.split())
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


@pytest.mark.parametrize(("package", "extra"), [("matplotlib", "plot"), ("transformers", "hf")])
def test_a_missing_extra_is_named(measure, monkeypatch, package, extra):
    if extra == "hf":
        pytest.importorskip("matplotlib")
    monkeypatch.setitem(sys.modules, package, None)
    done = measure("llama", "--plot", "plot.png")
    assert done.code == 2 and f"posenc[{extra}]" in done.err


def test_a_model_without_a_trained_head_is_refused(measure, tmp_path):
    tiny_model("llama").model.save_pretrained(tmp_path)
    word_tokenizer().save_pretrained(tmp_path)
    done = measure(tmp_path)
    assert done.code == 2 and "lacks weights that LlamaForCausalLM needs (lm_head" in done.err


def test_a_model_that_looks_ahead_is_found_out_whatever_its_config_says():
    torch.manual_seed(0)
    model = transformers.BertForMaskedLM(tiny_config("bert")).eval()
    with pytest.raises(ValueError, match="its logits depend on later tokens"):
        check_scoring(model, list(range(3, 19)), "model")


def test_the_table_shows_the_figures_of_the_json_and_a_command_that_runs(
    cli, measure, monkeypatch, folder, tmp_path
):
    monkeypatch.chdir(shutil.copytree(folder / "llama", tmp_path / "llama"))
    write_text(tmp_path / "llama" / "text.txt", 300)
    words = ".", "--method", "linear", "--trained-length", 48, "--seed", 3
    done, report = measure(*words), json.loads(measure(*words, "--json").out)
    linear = report["results"]["linear"]
    row = next(line.split() for line in done.out.splitlines() if line.startswith("linear"))
    assert [row[1], row[3]] == [f"{linear[f'{n}_perplexity']:.2f}" for n in ("short", "long")]
    assert "only 2 of the 3 passages" in done.out and "fails the passkey" in done.out
    assert "Measuring" in done.err and "Measuring" not in done.out
    written = cli(*shlex.split(done.out.splitlines()[-1])[1:], "--json")
    assert json.loads(written.out)["changes"]["rope_parameters.factor"]["new"] == 128 / 48


def test_names_stay_text_and_a_repeating_text_is_noted(measure, tmp_path):
    pytest.importorskip("matplotlib")
    text, plot = tmp_path / "[red]$x^$\x1b.txt", tmp_path / "plot.svg"
    text.write_text("The river runs to the sea . " * 20)
    done = measure("gpt2", "--text", text, "--plot", plot)
    assert done.code == 0 and r"[red]$x^$\x1b.txt" in done.out
    assert "measure copying" in done.out
    # matplotlib repeats each label of an SVG in a comment.
    assert all(words in plot.read_text() for words in (r"$x^$\x1b", "passkey found", "linear"))
