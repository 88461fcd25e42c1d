"""Folders of tiny causal models with a tokenizer, and transformers' own loss on them."""

import random

import pytest
from hf.tiny import tiny_config, torch, transformers

tokenizers = pytest.importorskip("tokenizers")

WORDS = "The pass key is Keep in mind What the river runs to sea hills are quiet road goes on . ?"
TOKENS = ["<unk>", "<pad>", "<s>", *"0123456789", *WORDS.split()]
BOS = TOKENS.index("<s>")


def word_tokenizer(tokens=TOKENS, bos=False):
    vocabulary = {token: index for index, token in enumerate(tokens)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    split = tokenizers.pre_tokenizers
    core.pre_tokenizer = split.Sequence([split.Whitespace(), split.Digits(individual_digits=True)])
    if bos:
        core.post_processor = tokenizers.processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", BOS)]
        )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>")


def save_model(folder, family, *, bos=False, dtype=torch.float32, **settings):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(tiny_config(family, **settings))
    model.to(dtype).save_pretrained(folder)
    word_tokenizer(bos=bos).save_pretrained(folder)
    return folder


def write_text(path, count):
    """Write `count` random words, and return their tokens."""
    ids = random.Random(0).choices(range(3, len(TOKENS)), k=count)
    path.write_text(" ".join(TOKENS[index] for index in ids))
    return ids


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def own_loss(model, ids, start=1, end=None):
    """The mean loss of `ids[start:end]`, as the model computes it from labels."""
    inputs = torch.tensor([ids])
    labels = torch.full_like(inputs, -100)
    labels[:, start:end] = inputs[:, start:end]
    with torch.no_grad():
        return model(input_ids=inputs, labels=labels, use_cache=False).loss.item()
