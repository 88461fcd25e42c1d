"""Extending the context of a transformers config or of a loaded model."""

import copy
import os
import warnings
from collections.abc import Mapping
from typing import Any

from posenc._errors import InvalidValueError
from posenc._extras import require
from posenc.checkpoints.extension.plan import Extension, plan_extension
from posenc.hf._update import update_config, update_model


def extend(model_or_config: Any, length: int, method: str | None = "yarn") -> Any:
    """Let a model take `length` tokens, with every other setting kept.

    Args:
        model_or_config: A loaded model, a transformers config, a config as a dict, a path or a hub
            id. A model with a learned position table must be loaded, because its weights change.
        length: The number of tokens to reach.
        method: For RoPE, "yarn", "dynamic" or "linear". None keeps a scaling that the model
            already has, such as Llama 3.1's, and raises its factor; without one it means "yarn".

    Returns:
        For a loaded model, the same model, changed in place. For a dict, a new dict. For anything
        else, a new transformers config.

    Warns:
        UserWarning: If an existing scaling was changed, or a setting had to be assumed.

    >>> config = {"model_type": "llama", "max_position_embeddings": 2048}
    >>> extend(config, 8192)["rope_scaling"]
    {'rope_type': 'yarn', 'factor': 4.0, 'original_max_position_embeddings': 2048}
    """
    if hasattr(model_or_config, "named_modules"):
        model = _transformers_model(model_or_config)
        extension = plan_extension(model.config, length, method)
        update_model(model, extension)
        result = model_or_config
    else:
        extension = plan_extension(model_or_config, length, method)
        result = _config(model_or_config, extension)
    for note in extension.warnings:
        warnings.warn(note, stacklevel=2)
    return result


def _transformers_model(module: Any) -> Any:
    """Return the transformers model, which may be inside a wrapper such as PEFT's."""
    kind = require("transformers", "posenc.hf").PreTrainedModel
    for inner in module.modules():
        if isinstance(inner, kind):
            return inner
    raise InvalidValueError(
        f"{type(module).__name__} is not a transformers model; for your own module, give its "
        "RoPE a scaling, or resize its table with posenc.resize_table"
    )


def _config(source: Any, extension: Extension) -> Any:
    if extension.needs_weights:
        raise InvalidValueError(
            f"{extension.name} has a learned table, so its weights change too; pass the loaded "
            "model, not its config"
        )
    if isinstance(source, Mapping):
        return extension.config
    if isinstance(source, (str, os.PathLike)):
        known = require("transformers", "posenc.hf").CONFIG_MAPPING
        if extension.before.model_type not in known:
            raise InvalidValueError(
                f"transformers has no config class for {extension.name}; pass the config as a dict"
            )
        try:
            return known[extension.before.model_type].from_dict(extension.config)
        except KeyError as error:
            cause = "; ".join(extension.warnings) or f"it lacks {error}"
            raise InvalidValueError(
                f"the installed transformers cannot load the extended {extension.name}: {cause}"
            ) from error
    config = copy.deepcopy(source)
    update_config(config, extension.old_config, extension.config)
    return config
