"""`read_config`, which hands a source to the reader of its format."""

import os
from typing import Any

from posenc.checkpoints.configs.read import read_json_config
from posenc.checkpoints.gguf.read import read_gguf
from posenc.checkpoints.model import ModelPositions
from posenc.checkpoints.source import Source, resolve


def read_config(source: Any) -> ModelPositions:
    """Read the positional encoding of each layer of a model.

    No weights are downloaded, and neither torch nor transformers is imported.

    >>> config = {"model_type": "gpt_neox", "hidden_size": 512, "num_attention_heads": 8}
    >>> read_config(config).only()
    RoPE(64, rotary_dim=16)

    Args:
        source: The path of a config.json, a model folder or a GGUF file; a Hugging Face hub id
            such as "org/name" or "org/name@revision"; a dict; or a transformers config.

    Returns:
        A `ModelPositions`. Its `schemes` holds the model's schemes by name, `layers` names the
        scheme of each layer, and `only()` returns the scheme if there is just one. `verified` is
        False if anything was guessed or left unused.

    Raises:
        PosencError: If the source cannot be read, is not a model config, or has an invalid value.
    """
    if isinstance(source, (str, os.PathLike)):
        source = resolve(source)
    if isinstance(source, Source) and source.kind == "gguf":
        return read_gguf(source.path)
    return read_json_config(source)
