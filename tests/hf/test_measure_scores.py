"""The figures of `posenc measure` are those of transformers, on models that it loads afresh."""

import itertools
import json
import math
import shlex

import pytest
from hf.causal import BOS, load, own_loss, save_model, word_tokenizer, write_text
from hf.tiny import TRAINED, output, tiny_model, torch, transformers

from posenc import read_config
from posenc.lab._measure import scoring
from posenc.lab._measure.checkpoint import Checkpoint
from posenc.lab._measure.methods import Methods
from posenc.lab._measure.passages import Passages, cut_passages, load_text
from posenc.lab._measure.passkey import make_prompts
from posenc.lab._measure.summary import summarize
from posenc.lab._measure.trials import Trials

LENGTH = 2 * TRAINED
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 1e4,
    "factor": 2.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": TRAINED // 2,
}


@pytest.fixture(autouse=True)
def in_a_folder_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("posenc.lab._measure.run.choose_device", lambda: torch.device("cpu"))


def close_to(loss):
    return pytest.approx(math.exp(loss), rel=1e-5)


def measured(cli, *arguments):
    done = cli("measure", *arguments, "--length", LENGTH, "--text", "text.txt", "--json")
    assert done.code == 0, done.err
    return json.loads(done.out)


@pytest.mark.parametrize(
    ("family", "settings", "names"),
    [
        ("gpt_neox", {}, ["yarn", "dynamic", "linear"]),
        ("llama", {"rope_parameters": LLAMA_3}, ["llama3", "yarn", "dynamic", "linear"]),
        ("gemma3_text", {}, ["yarn", "dynamic", "linear"]),
        ("opt", {"dtype": torch.float16}, ["linear"]),
        ("mpt", {}, ["extended"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_method_gives_the_logits_of_the_folder_that_its_command_writes(
    cli, tmp_path, family, settings, names
):
    checkpoint = Checkpoint(str(save_model(tmp_path / "my model's", family, **settings)))
    model = checkpoint.load(torch.device("cpu"))
    methods = Methods(checkpoint, LENGTH, None)
    methods.choose(())
    assert list(methods.plans) == names
    before = output(model)
    for name in names:
        words = shlex.split(methods.command(name))
        assert cli(*words[1:]).code == 0
        assert torch.equal(
            output(methods.apply(model, name), LENGTH), output(load(words[-1]), LENGTH)
        )
    assert torch.equal(output(model), before)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gemma2", {"final_logit_softcapping": 2.0}),
        ("cohere", {"logit_scale": 0.25}),
        ("granite", {"logits_scaling": 4.0}),
    ],
)
def test_chunks_pass_through_the_cap_or_scale_after_the_head(family, settings, monkeypatch):
    monkeypatch.setattr(scoring, "CHUNK", 16)
    config = tiny_model(family, **settings).config
    model, ids = transformers.AutoModelForCausalLM.from_config(config).eval(), list(range(3, 45))
    expected, rows = own_loss(model, ids), []
    model.lm_head.register_forward_hook(lambda head, inputs, logits: rows.append(logits.shape[1]))
    assert scoring.score(model, ids, len(ids) - 1).mean() == pytest.approx(expected, 1e-6)
    assert max(rows) == 16


def test_a_dynamic_rope_does_not_remember_a_longer_input():
    scaling = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0}
    model, ids = tiny_model("llama", rope_parameters=scaling), list(range(3, 35)) * 8
    scoring.score(model, ids, 1)
    losses = scoring.score(model, ids[:TRAINED], TRAINED - 1)
    fresh = tiny_model("llama", rope_parameters=scaling)
    assert losses.mean() == pytest.approx(own_loss(fresh, ids[:TRAINED]), 1e-6)


def test_the_report_agrees_with_transformers_at_every_position(cli, tmp_path):
    save_model("model", "llama", bos=True)
    ids = [BOS, *write_text(tmp_path / "text.txt", LENGTH - 1)]
    report = measured(cli, "model", "--method", "dynamic")
    assert cli(*shlex.split(report["command"])[1:]).code == 0
    assert (list(report["results"]), report["best"]) == (
        ["unextended", "window", "dynamic"],
        "dynamic",
    )
    for name, folder in (("unextended", "model"), ("dynamic", "model-dynamic-128")):
        result, model = report["results"][name], load(folder)
        assert result["short_perplexity"] == close_to(own_loss(model, ids[:TRAINED]))
        assert result["long_perplexity"] == close_to(own_loss(model, ids, TRAINED))
        bins = itertools.pairwise(report["positions"])
        assert result["perplexity"] == [close_to(own_loss(model, ids, *each)) for each in bins]
    # Each window holds BOS and 63 tokens, of which the last 32 are new.
    windows = [own_loss(load("model"), [BOS, *ids[end - 63 : end]], 32) for end in (96, 128)]
    assert report["results"]["window"]["long_perplexity"] == close_to(sum(windows) / 2)


def test_against_scores_each_model_with_its_own_weights(cli, tmp_path):
    save_model("old", "gpt2")
    save_model("new", "gpt2", n_positions=LENGTH)
    ids = write_text(tmp_path / "text.txt", LENGTH)
    report = measured(cli, "new", "--against", "old")
    old, new = report["results"]["unextended"], report["results"]["extended"]
    assert (report["best"], report["command"]) == ("extended", None)
    assert new["long_perplexity"] == close_to(own_loss(load("new"), ids, TRAINED))
    assert old["short_perplexity"] == close_to(own_loss(load("old"), ids[:TRAINED]))
    # The original's table ends halfway.
    assert [value is None for value in old["perplexity"]] == [False] * 8 + [True] * 8
    assert set(old["passkey"][str(LENGTH)].values()) == {None}


def test_alibi_has_nothing_to_extend_and_is_compared_with_the_window(cli, tmp_path):
    save_model("model", "bloom")
    ids = write_text(tmp_path / "text.txt", LENGTH)
    report = measured(cli, "model", "--trained-length", 100)
    assert (list(report["results"]), report["best"]) == (["unextended", "window"], None)
    model, results = load("model"), report["results"]
    assert results["unextended"]["long_perplexity"] == close_to(own_loss(model, ids, 100))
    assert results["window"]["long_perplexity"] == close_to(own_loss(model, ids[28:], 72))


class Copier(torch.nn.Module):
    """A model that predicts what followed the first earlier copy of the longest recent run."""

    device = torch.device("cpu")

    def __init__(self):
        super().__init__()
        self.head = torch.nn.Identity()

    def get_output_embeddings(self):
        return self.head

    def forward(self, input_ids, use_cache):
        text = bytes(input_ids[0].tolist())
        guesses = []
        for end in range(1, len(text) + 1):
            sizes = range(min(end, 10), 0, -1)
            places = ((text.find(text[end - n : end], 0, end - 1), n) for n in sizes)
            guesses.append(next((text[at + n] for at, n in places if at >= 0), 0))
        hidden = torch.nn.functional.one_hot(torch.tensor([guesses]), 50).float()
        return transformers.modeling_outputs.CausalLMOutput(logits=self.head(hidden))


def test_a_perfect_copier_finds_every_key_but_those_that_the_window_hides():
    tokenizer = word_tokenizer()
    prompts = make_prompts(tokenizer, [BOS], [250, 500], rounds=2, seed=0)
    trials = Trials(Passages([BOS], [0], [[BOS] + [3] * 499]), prompts, 250, 250, 500)
    whole = trials.whole(Copier(), read_config({"model_type": "llama"}), 500, lambda tokens: None)
    window = trials.windowed(Copier(), whole, lambda tokens: None)
    results = summarize({"unextended": whole, "window": window}, trials)
    every = dict.fromkeys(["0.0", "0.2", "0.4", "0.7", "0.9"], 1)
    late = every | dict.fromkeys(["0.0", "0.2", "0.4"], 0)
    assert results["unextended"]["passkey"] == {"250": every, "500": every}
    assert results["window"]["passkey"] == {"250": every, "500": late}
    assert results["unextended"]["far_keys"] == {"found": 6, "asked": 6}
    assert results["window"]["far_keys"] == {"found": 0, "asked": 6}


def test_a_tokenizer_that_cannot_spell_a_key_gets_no_prompts():
    assert make_prompts(word_tokenizer(["<unk>", "is"]), [], [250], rounds=1, seed=0) == []


def test_the_default_text_is_long_and_unrepeated_and_the_seed_chooses_from_it(published):
    tokenizer = transformers.AutoTokenizer.from_pretrained(published("EleutherAI/pythia-70m"))
    text, name = load_text(None)
    first, second = (cut_passages(tokenizer, text, name, 8192, 8, seed) for seed in (0, 1))
    assert len(first.inputs) == 8 and first.starts != second.starts
    assert first.repeated() < 0.05
