"""Tiny random models, run in transformers and, through its converter, in llama.cpp."""

import json
import os
import string
import subprocess
from unittest import mock

import numpy as np
import pytest

if not os.environ.get("POSENC_TEST_LLAMA_CPP"):
    pytest.skip("needs llama.cpp: bash .ci/run llama", allow_module_level=True)

import conversion
import gguf
import torch
import transformers
from hf.tiny import VOCABULARY, tiny_config

LETTERS = string.ascii_letters[:VOCABULARY]
# The first ids are the special ones.
TOKENS = np.random.default_rng(0).integers(3, VOCABULARY, 200)


class Model:
    """One set of weights, saved in a folder whose config is exchanged."""

    def __init__(self, folder, name, family, settings):
        self.folder, self.kind = folder, getattr(transformers, name)
        config = tiny_config(family, **settings)
        if config.model_type != self.kind.config_class.model_type:
            config = _with_a_vision_tower(self.kind.config_class, config)
        torch.manual_seed(0)
        self.kind(config).save_pretrained(folder)
        self.config = json.loads((folder / "config.json").read_text())
        self.embeds = "LM" not in name and "Generation" not in name
        # Gemma 3's converter counts the vocabulary here.
        words = {
            "model": {"type": "WordPiece", "vocab": dict.fromkeys(LETTERS)},
            "added_tokens": [],
        }
        (folder / "tokenizer.json").write_text(json.dumps(words))

    def save(self, config):
        path = self.folder / "config.json"
        path.write_text(json.dumps(config))
        return path

    def load(self, config):
        self.save(config)
        return self.kind.from_pretrained(self.folder, attn_implementation="eager").eval()

    def in_transformers(self, config, tokens=TOKENS):
        """The logits of the last token, or of an encoder its last hidden state."""
        with torch.no_grad():
            return self.load(config)(input_ids=torch.tensor(tokens)[None])[0][0, -1].numpy()

    def convert(self, config, added=None, tensors=None):
        """The GGUF file, with `added` keys and `tensors` beyond those that the converter writes."""
        self.save(config)
        path = self.folder / "model.gguf"
        kind = conversion.get_model_class(self.kind.__name__)
        # The option --no-mtp: these models have no layers that draft.
        kind.no_mtp = kind.supports_mtp_export
        # The pinned llama.cpp is older than the converter, and lacks Qwen3.5's merged tensors.
        kind._SHARED_INPUT_MERGES = ()
        converter = kind(self.folder, gguf.LlamaFileType.ALL_F32, path, eager=True)
        converter = getattr(converter, "impl", converter)
        writer = converter.gguf_writer

        def set_vocab():
            # A letter is a token, which saves fetching and parsing a real vocabulary each time.
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre("default")
            writer.add_token_list(list(LETTERS))
            writer.add_token_merges(["a b"])
            writer.add_token_type_count(config.get("type_vocab_size", 1))
            writer.add_add_bos_token(False)
            for key, value in (added or {}).items():
                types = gguf.GGUFValueType
                stored = types.UINT32 if type(value) is int else types.get_type(value)
                writer.add_key_value(f"{writer.arch}.{key}", value, stored)

        for name, values in (tensors or {}).items():
            writer.add_tensor(name, np.asarray(values, np.float32))
        with mock.patch.object(converter, "set_vocab", set_vocab):
            converter.write()
        return path

    def in_llama_cpp(self, path, flags=(), tokens=TOKENS):
        command = ["llama-debug", "-m", path, "-p", "".join(LETTERS[i] for i in tokens)]
        command += ["-c", "256", "-t", "1", "-fa", "off", "-ctk", "f32", "-ctv", "f32"]
        command += ["--save-logits", "--logits-output-dir", self.folder, *flags]
        if self.embeds:
            command += ["--embedding", "--pooling", "last", "--embd-normalize", "-1"]
            # This program would otherwise hide later tokens from T5's encoder.
            command += ["--override-kv", "t5encoder.attention.causal=bool:false"]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=120
        )
        assert done.returncode == 0, done.stderr[-2000:]
        stem = "llamacpp-model-embeddings" if self.embeds else "llamacpp-model"
        saved = self.folder / f"{stem}.bin"
        assert np.fromfile(self.folder / f"{stem}-tokens.bin", np.int32).tolist() == list(tokens)
        result = np.fromfile(saved, np.float32)
        saved.unlink()
        return result


def _with_a_vision_tower(kind, text):
    vision = kind().to_dict()["vision_config"]
    sizes = {"depth": 1, "num_hidden_layers": 1, "deepstack_visual_indexes": []}
    sizes |= dict.fromkeys(("hidden_size", "embed_dim", "intermediate_size", "out_hidden_size"), 64)
    sizes |= dict.fromkeys(("num_heads", "num_attention_heads", "num_key_value_heads"), 4)
    vision |= {key: value for key, value in sizes.items() if key in vision}
    return kind(text_config=text.to_dict(), vision_config=vision)
